"""The benchmarks that asv runs, on one thread. FASTCF_BENCH_SMALLEST=1 keeps only each one's smallest case.

asv takes a rise for a regression, so speed against a peer is tracked as our fraction of the peer's time.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from PIL import Image

import fastcf
from fastcf.metrics import average_precision

from . import footprint, inputs
from .cases import CASES
from .timing import race


def _cases(values):
    return [list(values)[: 1 if os.environ.get("FASTCF_BENCH_SMALLEST") else None]]


def _unit(unit):
    return lambda function: setattr(function, "unit", unit) or function


class _Call:
    param_names = ("work",)
    repeat = (3, 10, 2.0)  # at least, at most, seconds

    def setup(self, work):
        fastcf.set_num_threads(1)
        self.case = self.works[work]()
        self.case.ours()  # compiles and plans

    def time_call(self, work):
        self.case.ours()

    def peakmem_call(self, work):
        self.case.ours()

    @_unit("of the peer's time")
    def track_fraction_of_peer(self, work):
        ours, _, peer = race(self.case)
        return ours / peer  # NaN, which asv shows as n/a, if there is no peer


def _add_suite(call, works):
    name = call.replace(".", "_")
    attributes = {"works": works, "params": _cases(works), "__module__": __name__}
    globals()[name] = type(name, (_Call,), attributes)


for _entry in CASES.items():
    _add_suite(*_entry)


class Convergence:
    params, param_names = (*_cases([(16, 8), (33, 12)]), ["pcg", "cg"]), ("window", "method")

    def setup(self, window, method):
        self.result = fastcf.solve_toeplitz(*inputs.toeplitz_problem(window), method=method, rtol=1e-4)

    @_unit("iterations")
    def track_iterations(self, window, method):
        return self.result.iterations

    @_unit("relative residual")
    def track_residual(self, window, method):
        return float(self.result.residuals[-1])


class Accuracy:
    params, param_names = _cases(["mined", "toeplitz", "circulant", "circulant-crop", "mccf"]), ("method",)

    @_unit("AP")
    def track_average_precision(self, method):
        detector = fastcf.Detector(method).fit(*inputs.scenes(6, heights=(16, 40), aspect=0.8))
        images, boxes = inputs.scenes(20, heights=(16, 40), aspect=0.8, seed=1)
        return average_precision([detector.detect(image, threshold=0) for image in images], boxes)


class SmallParts:
    params, param_names = _cases([32, 512]), ("side",)

    def time_gaussian_response(self, side):
        fastcf.gaussian_response((side, side), (3, 5))

    def time_cosine_window(self, side):
        fastcf.cosine_window((side, side))


class Files:
    params, param_names = _cases([100, 5000]), ("size",)

    def setup(self, size):
        self.folder = tempfile.TemporaryDirectory()
        self.photo, self.table, self.model = (Path(self.folder.name, name) for name in ("a.jpg", "a.csv", "a.npz"))
        Image.fromarray(inputs.photo(size, size * 3 // 4)).save(self.photo)
        self.table.write_text("filename,xmin,ymin,xmax,ymax\n" + "a.jpg,1,2,30,40\n" * size)
        self.stats = fastcf.StationaryStats((2 + size // 200,) * 2).update(inputs.feature_maps(1)[0])
        fastcf.save(self.stats, self.model)

    def teardown(self, size):
        self.folder.cleanup()

    def time_read_image(self, size):
        fastcf.read_image(self.photo)

    def time_read_annotations(self, size):
        fastcf.read_annotations(self.table)

    def time_save(self, size):
        fastcf.save(self.stats, self.model)

    def time_load(self, size):
        fastcf.load(self.model)


class WorkingMemory:
    params, param_names = _cases(["small", "large"]), ("size",)

    def setup(self, size):
        if sys.platform != "linux":
            raise NotImplementedError

    @_unit("MB")
    def track_streamed_samples(self, size):
        return footprint.working_memory(partial(footprint.streamed_samples, 250 if size == "small" else 24_000))

    @_unit("MB")
    def track_toeplitz_solve(self, size):
        return footprint.working_memory(partial(footprint.toeplitz_solve, 5 if size == "small" else 30))


class ColdStart:
    params, param_names = _cases(footprint.STARTS), ("job",)

    @_unit("seconds")
    def track_new_process(self, job):
        return footprint.start_up(job)

    @_unit("seconds")
    def track_first_ever(self, job):
        return footprint.start_up(job, compiling=True)
