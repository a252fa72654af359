"""Ten times the usual size under a memory cap, and whole folders through the command line and Dask. Linux only."""

import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from PIL import Image

import fastcf

from . import footprint, inputs
from .model_cases import trained_detector
from .timing import medians, seconds, threads

CAP = 4 << 30  # of address space


def _reported(name, job):
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    return lambda: print(f"{name}: {seconds(job):.2f} s", end=", ", flush=True)


def large_image(min_size):
    detect = partial(trained_detector().detect, inputs.real_image(6000, 4000), min_size=min_size)
    return _reported(f"detect in 24 megapixels from {min_size} pixels", detect)


def many_images(paths, boxes, count):
    trained_detector()
    copies = count // len(paths)
    return _reported(f"fit on {count} files", partial(fastcf.Detector().fit, paths * copies, boxes * copies))


def folder_ratio(folder, paths):
    detector = trained_detector()
    model = folder / "model.npz"
    fastcf.save(detector, model)
    command = [sys.executable, "-m", "fastcf", "predict", model, folder, "-o", folder / "found.csv"]
    run = partial(subprocess.run, command, check=True, capture_output=True)
    ours, loop = medians([run, lambda: [detector.detect(fastcf.read_image(path)) for path in paths]])
    print(f"predict on {len(paths)} files: {ours:.2f} s, {ours / loop:.2f} of a loop that decodes and detects")


def statistics_rate(paths):
    from distributed import Client, LocalCluster

    from fastcf.distributed import stationary_stats

    with threads(1):
        alone = medians([lambda: fastcf.background_stats(paths, (33, 12)).covariance()])[0]
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # it serves HTTP even with no dashboard
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        shared = medians([partial(stationary_stats, client, paths * 4, (33, 12))])[0] / 4
    print(f"statistics, images a second a core: {len(paths) / alone:.0f} here, {len(paths) / shared / 2:.0f} on Dask")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        images, boxes = inputs.scenes(1000)
        paths = [Path(name, f"{index}.jpg") for index in range(len(images))]
        for image, path in zip(images, paths, strict=True):
            Image.fromarray(image).save(path, quality=90)
        jobs = [partial(large_image, size) for size in (120, 40)]
        for job in jobs + [partial(many_images, paths, boxes, count) for count in (1000, 10_000)]:
            print(f"{footprint.working_memory(job):.0f} MB", flush=True)
        folder_ratio(Path(name), paths)
        statistics_rate(paths)
