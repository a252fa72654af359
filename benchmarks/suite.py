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
from .answers import require, require_close
from .cases import CASES
from .timing import Case, race, threads

_SMALLEST_ONLY = bool(os.environ.get("FASTCF_BENCH_SMALLEST"))


def _cases(values: Iterable) -> list:
    return list(values)[:1] if _SMALLEST_ONLY else list(values)


def _with(**attributes: object) -> Callable[[Callable], Callable]:
    """Give one benchmark what asv would otherwise take from its class: a `unit`, or a further `setup` or `teardown`."""

    def label(benchmark: Callable) -> Callable:
        vars(benchmark).update(attributes)
        return benchmark

    return label


@cache  # asv calls `setup` again before every sample
def _warmed_up(build: Callable[[], Case]) -> Case:
    case = build()
    case.ours()  # compiles and plans
    return case


def _add_suite(call: str, works: dict[str, Callable[[], Case]]) -> None:
    @cache
    def check(work: str, thread_count: int = 1) -> None:
        with threads(thread_count):
            _warmed_up(works[work]).check(every_peer=False)

    class Call:
        params = _cases(works)
        param_names = ("work",)
        repeat = (
            3,
            20_000,
            1.0,
        )  # at least, at most, seconds. A sample is one call, and a burst of few sees one moment

        def setup(self, work: str) -> None:
            fastcf.set_num_threads(1)
            self.case = _warmed_up(works[work])

        @_with(setup=check)
        def time_call(self, work: str) -> None:
            self.case.ours()

        @_with(setup=lambda work: check(work, thread_count=2))
        def time_two_threads(self, work: str) -> None:
            fastcf.set_num_threads(2)
            self.case.ours()

        @_with(teardown=check)  # once the peak has been read
        def peakmem_call(self, work: str) -> None:
            self.case.ours()

        @_with(unit="of the peer's time")
        def track_fraction_of_peer(self, work: str) -> float:
            ours, _, peer = race(self.case, budget=0 if _SMALLEST_ONLY else 1)
            return ours / peer  # NaN, which asv shows as n/a, if there is no peer

    Call.__name__ = call.replace(".", "_").replace(" ", "_")
    globals()[Call.__name__] = Call


for _entry in CASES.items():
    _add_suite(*_entry)


class Convergence:
    params = (_cases([(16, 8), (33, 12)]), ["pcg", "cg"])
    param_names = ("window", "method")

    def setup(self, window: tuple[int, int], method: str) -> None:
        self.result = fastcf.solve_toeplitz(*inputs.toeplitz_problem(window), method=method, rtol=1e-4)

    @_with(unit="iterations")
    def track_iterations(self, window: tuple[int, int], method: str) -> int:
        return self.result.iterations

    @_with(unit="relative residual")
    def track_residual(self, window: tuple[int, int], method: str) -> float:
        return float(self.result.residuals[-1])


class DetectorAccuracy:
    params = _cases(["mined", "toeplitz", "circulant", "circulant-crop", "mccf"])
    param_names = ("method",)

    @_with(unit="1 - AP")
    def track_error(self, method: str) -> float:
        scenes = partial(inputs.scenes, heights=(16, 40), aspect=0.8)
        detector = fastcf.Detector(method).fit(*scenes(6))
        images, boxes = scenes(20, seed=1)
        found = [detector.detect(image, threshold=0) for image in images]
        return 1 - fastcf.metrics.average_precision(found, boxes)


class LandmarkAccuracy:
    @_with(unit="pixels")
    def track_error(self) -> float:
        localizer = fastcf.LandmarkLocalizer().fit(*inputs.landmark_samples(20))
        images, points, boxes = inputs.landmark_samples(30, seed=1)
        found = [localizer.predict(image, box).points for image, box in zip(images, boxes, strict=True)]
        return float(np.linalg.norm(found - points, axis=-1).mean())


class PatchAccuracy:
    @_with(unit="1 - accuracy")
    def track_error(self) -> float:
        patches, labels = inputs.patches(1200)
        classifier = fastcf.PatchClassifier().fit(patches[:200], labels[:200])
        return float(np.mean(classifier.predict(patches[200:]) != labels[200:]))


@cache
def _check_response(side: int) -> None:
    bell = np.exp(-(np.fft.fftfreq(side, 1 / side) ** 2) / 8)
    expected = np.outer(np.roll(bell, 5), np.roll(bell, 3))
    require_close(fastcf.gaussian_response((side, side), (3, 5)), expected, 1e-5, "a wrapped Gaussian")


@cache
def _check_window(side: int) -> None:
    hann = np.hanning(side + 2)[1:-1]
    require_close(fastcf.cosine_window((side, side)), np.outer(hann, hann), 1e-5, "NumPy's Hann window")


class SmallParts:
    params = _cases([32, 512])
    param_names = ("side",)

    @_with(teardown=_check_response)  # with a `setup`, asv would stop timing these short calls in batches
    def time_gaussian_response(self, side: int) -> None:
        fastcf.gaussian_response((side, side), (3, 5))

    @_with(teardown=_check_window)
    def time_cosine_window(self, side: int) -> None:
        fastcf.cosine_window((side, side))


class Files:
    """Each call leaves the check of its answer for `teardown`, which is not timed."""

    params = _cases([100, 5000])
    param_names = ("size",)

    def setup(self, size: int) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.image = Path(self.folder.name, "a.jpg")
        self.table = Path(self.folder.name, "a.csv")
        self.model = Path(self.folder.name, "a.npz")
        Image.fromarray(inputs.real_image(size, size * 3 // 4)).save(self.image)
        self.boxes = [(row // 2, 1 + row % 2, row // 2 + 30, 40) for row in range(size)]  # a repeated box is skipped
        rows = ["filename,xmin,ymin,xmax,ymax", *(",".join(["a.jpg", *map(str, box)]) for box in self.boxes)]
        self.table.write_text("\n".join(rows))
        self.stats = fastcf.StationaryStats((2 + size // 200,) * 2).update(inputs.feature_maps(1)[0])
        fastcf.save(self.stats, self.model)
        self.overwritten = Path(self.folder.name, "b.npz")
        self.overwritten.touch()
        self.check: Callable[[], None] | None = None

    def teardown(self, size: int) -> None:
        with self.folder:
            if self.check:
                self.check()

    def _check_image(self, pixels: np.ndarray) -> None:
        with Image.open(self.image) as image:
            require(np.array_equal(pixels, image), "Pillow reads other pixels than fastcf")

    def _check_boxes(self, dataset: "fastcf.Dataset") -> None:
        require_close(np.concatenate(dataset.boxes), self.boxes, 0, "the table")

    def _check_statistics(self, stats: "fastcf.StationaryStats") -> None:
        require_close(stats.covariance(), self.stats.covariance(), 0, "what was saved")

    def time_read_image(self, size: int) -> None:
        self.check = partial(self._check_image, fastcf.read_image(self.image))

    def time_read_annotations(self, size: int) -> None:
        self.check = partial(self._check_boxes, fastcf.read_annotations(self.table))

    def time_save(self, size: int) -> None:
        fastcf.save(self.stats, self.overwritten)
        self.check = lambda: self._check_statistics(fastcf.load(self.overwritten))

    def time_load(self, size: int) -> None:
        self.check = partial(self._check_statistics, fastcf.load(self.model))


class WorkingMemory:
    params = _cases(["small", "large"])
    param_names = ("size",)

    def setup(self, size: str) -> None:
        if sys.platform != "linux":
            raise NotImplementedError

    @_with(unit="MB")
    def track_streamed_samples(self, size: str) -> float:
        return footprint.working_memory(partial(footprint.streamed_samples, 250 if size == "small" else 24_000))

    @_with(unit="MB")
    def track_toeplitz_solve(self, size: str) -> float:
        return footprint.working_memory(partial(footprint.toeplitz_solve, 5 if size == "small" else 30))


class ColdStart:
    params = _cases(footprint.STARTS)
    param_names = ("job",)

    @_with(unit="seconds")
    def track_new_process(self, job: str) -> float:
        return footprint.start_up(job, repeats=1 if _SMALLEST_ONLY else 5)

    @_with(unit="seconds")
    def track_first_ever(self, job: str) -> float:
        return footprint.start_up(job, compiling=True)
