"""Valmadre's claims: accuracy, time and memory of Toeplitz and circulant solvers."""

import tracemalloc
import warnings
from functools import partial

import numpy as np

import fastcf
from benchmarks.timing import medians, seconds
from fastcf import metrics, plot

from .figures import panels

SHAPE = (33, 12)  # of the template, in cells
PERSON = (25, 10)  # the box inside it
CELL = 4
REG = 0.01
SIDES = (5, 10, 15, 20, 25, 30)


def toeplitz(g, b, method, maxiter=None):
    with warnings.catch_warnings(action="ignore", category=fastcf.ConvergenceWarning):
        return fastcf.solve_toeplitz(g, b, REG, method, rtol=1e-4, maxiter=maxiter).x


def circulant(g, b):
    return fastcf.solve_circulant(fastcf.toeplitz_to_circulant(g, b.shape[1:]), b, REG)


def mean_person(paths):
    """The mean window, one cell larger than the template on each side."""
    crops = [fastcf.read_image(path)[6:-6, 16:-16] for path in paths]
    return np.mean([fastcf.fhog(view, CELL) for crop in crops for view in (crop, crop[:, ::-1])], axis=0)


def scorer(people, stats, test):
    """A function from a template to its AP, scanned by a detector that is otherwise as usual."""
    detector = fastcf.Detector("toeplitz", shape=SHAPE).fit(people.images, people.boxes, stats)
    detector.mean_ = stats.mean
    detector.box_shape_ = PERSON
    images = [fastcf.read_image(path) for path in test.images]
    covariance = fastcf.ToeplitzOperator(stats.covariance(), SHAPE)

    def average_precision(w):
        detector.template_ = w / np.sqrt(w.ravel() @ covariance.matvec(w.ravel()))
        found = [detector.detect(image, threshold=0, min_size=100, scale_step=1.07) for image in images]
        return metrics.average_precision(found, test.boxes)

    return average_precision


def accuracy_against_time(g, larger, average_precision):
    b = larger[:, 1:-1, 1:-1]
    solvers = {
        "Cholesky": [partial(toeplitz, g, b, "cholesky")],
        "CG": [partial(toeplitz, g, b, "cg", steps) for steps in (2, 4, 8, 16, 32, None)],
        "PCG": [partial(toeplitz, g, b, "pcg", steps) for steps in (1, 2, 4, 8, None)],
        "circulant": [partial(circulant, g, b)],
        "circulant, cropped": [lambda: circulant(g, larger)[:, 1:-1, 1:-1]],
    }
    curves = {}
    for name, runs in solvers.items():
        scores = [average_precision(solve()) for solve in runs]
        curves[name] = medians(runs), scores
        print(name, *(f"{time * 1e3:.1f} ms: AP {ap:.3f};" for time, ap in zip(*curves[name], strict=True)), flush=True)
    return curves


def against_sides(results):
    return {name: (SIDES, values) for name, values in results.items()}


def cost_against_size(g):
    solvers = {name: partial(toeplitz, method=name.lower()) for name in ("Cholesky", "CG", "PCG")}
    solvers["circulant"] = circulant
    times = {name: [] for name in solvers}
    memory = {name: [] for name in solvers}
    for side in SIDES:
        b = np.random.default_rng(0).standard_normal((31, side, side), np.float32)
        for name, solve in solvers.items():
            fastcf.set_fft_planning(0)  # drops the cached plans, so that their buffers count
            tracemalloc.start()
            once = seconds(partial(solve, g, b))
            _, peak_bytes = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            memory[name].append(peak_bytes / 1e6)
            times[name].append(once if once > 2 else medians([partial(solve, g, b)], 0.3)[0])
            print(f"{name}, {side}x{side}: {times[name][-1]:.4f} s, {memory[name][-1]:.1f} MB", flush=True)
    return against_sides(times), against_sides(memory)


def run(data):
    people = fastcf.read_annotations(data / "inria" / "people.json")
    stats = fastcf.background_stats(sorted((data / "inria" / "background").iterdir()), (35, 30), cell_size=CELL)
    g = stats.covariance()
    larger = mean_person(people.images) - stats.mean[:, None, None]
    test = fastcf.read_annotations(data / "pennfudan" / "all.json")
    accuracy = accuracy_against_time(g, larger, scorer(people, stats, test))
    residuals = {}
    for method in ("cg", "pcg"):
        result = fastcf.solve_toeplitz(g, larger[:, 1:-1, 1:-1], REG, method, rtol=1e-4)
        residuals[method.upper()] = np.arange(result.iterations) + 1, result.residuals
        print(f"{method}: {result.iterations} iterations")
    times, memory = cost_against_size(g)
    with panels("stationary", 2, 2) as axes:
        plot.curves(accuracy, xlabel="seconds to solve", ylabel="AP", logx=True, ax=axes[0])
        plot.curves(residuals, xlabel="iteration", ylabel="relative residual", logy=True, ax=axes[1])
        plot.curves(times, xlabel="template side (cells)", ylabel="seconds to solve", logy=True, ax=axes[2])
        plot.curves(memory, xlabel="template side (cells)", ylabel="memory (MB)", logy=True, ax=axes[3])
