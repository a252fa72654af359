"""The benchmarks that asv runs. FASTCF_BENCH_SMALLEST=1 only tries each one's smallest case.

asv takes a rise for a regression, so speed against a peer is tracked as our fraction of the peer's time, and accuracy
as its complement. `make compare` imports this module under old versions of fastcf: use new names only in functions.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

import fastcf

from . import footprint, inputs
from .cases import CASES
from .timing import Case, race

_SMALLEST_ONLY = bool(os.environ.get("FASTCF_BENCH_SMALLEST"))


def _cases(values: Iterable) -> list:
    return list(values)[:1] if _SMALLEST_ONLY else list(values)


def _unit(unit: str) -> Callable[[Callable], Callable]:
    def label(benchmark: Callable) -> Callable:
        benchmark.unit = unit
        return benchmark

    return label


@cache  # asv calls `setup` again before every sample
def _warmed_up(build: Callable[[], Case]) -> Case:
    case = build()
    case.ours()  # compiles and plans
    return case


class _Call:
    works: dict[str, Callable[[], Case]]
    param_names = ("work",)
    repeat = (3, 10, 2.0)  # at least, at most, seconds

    def setup(self, work: str) -> None:
        fastcf.set_num_threads(1)
        self.case = _warmed_up(self.works[work])

    def time_call(self, work: str) -> None:
        self.case.ours()

    def time_two_threads(self, work: str) -> None:
        fastcf.set_num_threads(2)
        self.case.ours()

    def peakmem_call(self, work: str) -> None:
        self.case.ours()

    @_unit("of the peer's time")
    def track_fraction_of_peer(self, work: str) -> float:
        ours, _, peer = race(self.case, budget=0 if _SMALLEST_ONLY else 1)
        return ours / peer  # NaN, which asv shows as n/a, if there is no peer


def _add_suite(call: str, works: dict[str, Callable[[], Case]]) -> None:
    name = call.replace(".", "_").replace(" ", "_")
    attributes = {"works": works, "params": _cases(works), "__module__": __name__}
    globals()[name] = type(name, (_Call,), attributes)


for _entry in CASES.items():
    _add_suite(*_entry)


class Convergence:
    params = (_cases([(16, 8), (33, 12)]), ["pcg", "cg"])
    param_names = ("window", "method")

    def setup(self, window: tuple[int, int], method: str) -> None:
        self.result = fastcf.solve_toeplitz(*inputs.toeplitz_problem(window), method=method, rtol=1e-4)

    @_unit("iterations")
    def track_iterations(self, window: tuple[int, int], method: str) -> int:
        return self.result.iterations

    @_unit("relative residual")
    def track_residual(self, window: tuple[int, int], method: str) -> float:
        return float(self.result.residuals[-1])


class DetectorAccuracy:
    params = _cases(["mined", "toeplitz", "circulant", "circulant-crop", "mccf"])
    param_names = ("method",)

    @_unit("1 - AP")
    def track_error(self, method: str) -> float:
        scenes = partial(inputs.scenes, heights=(16, 40), aspect=0.8)
        detector = fastcf.Detector(method).fit(*scenes(6))
        images, boxes = scenes(20, seed=1)
        found = [detector.detect(image, threshold=0) for image in images]
        return 1 - fastcf.metrics.average_precision(found, boxes)


class LandmarkAccuracy:
    @_unit("pixels")
    def track_error(self) -> float:
        localizer = fastcf.LandmarkLocalizer().fit(*inputs.landmark_samples(20))
        images, points, boxes = inputs.landmark_samples(30, seed=1)
        found = [localizer.predict(image, box).points for image, box in zip(images, boxes, strict=True)]
        return float(np.linalg.norm(found - points, axis=-1).mean())


class PatchAccuracy:
    @_unit("1 - accuracy")
    def track_error(self) -> float:
        patches, labels = inputs.patches(1200)
        classifier = fastcf.PatchClassifier().fit(patches[:200], labels[:200])
        return float(np.mean(classifier.predict(patches[200:]) != labels[200:]))


class SmallParts:
    params = _cases([32, 512])
    param_names = ("side",)

    def time_gaussian_response(self, side: int) -> None:
        fastcf.gaussian_response((side, side), (3, 5))

    def time_cosine_window(self, side: int) -> None:
        fastcf.cosine_window((side, side))


class Files:
    params = _cases([100, 5000])
    param_names = ("size",)

    def setup(self, size: int) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.image = Path(self.folder.name, "a.jpg")
        self.table = Path(self.folder.name, "a.csv")
        self.model = Path(self.folder.name, "a.npz")
        Image.fromarray(inputs.real_image(size, size * 3 // 4)).save(self.image)
        self.table.write_text("filename,xmin,ymin,xmax,ymax\n" + "a.jpg,1,2,30,40\n" * size)
        self.stats = fastcf.StationaryStats((2 + size // 200,) * 2).update(inputs.feature_maps(1)[0])
        fastcf.save(self.stats, self.model)

    def teardown(self, size: int) -> None:
        self.folder.cleanup()

    def time_read_image(self, size: int) -> None:
        fastcf.read_image(self.image)

    def time_read_annotations(self, size: int) -> None:
        fastcf.read_annotations(self.table)

    def time_save(self, size: int) -> None:
        fastcf.save(self.stats, self.model)

    def time_load(self, size: int) -> None:
        fastcf.load(self.model)


class WorkingMemory:
    params = _cases(["small", "large"])
    param_names = ("size",)

    def setup(self, size: str) -> None:
        if sys.platform != "linux":
            raise NotImplementedError

    @_unit("MB")
    def track_streamed_samples(self, size: str) -> float:
        return footprint.working_memory(partial(footprint.streamed_samples, 250 if size == "small" else 24_000))

    @_unit("MB")
    def track_toeplitz_solve(self, size: str) -> float:
        return footprint.working_memory(partial(footprint.toeplitz_solve, 5 if size == "small" else 30))


class ColdStart:
    params = _cases(footprint.STARTS)
    param_names = ("job",)

    @_unit("seconds")
    def track_new_process(self, job: str) -> float:
        return footprint.start_up(job, repeats=1 if _SMALLEST_ONLY else 5)

    @_unit("seconds")
    def track_first_ever(self, job: str) -> float:
        return footprint.start_up(job, compiling=True)
