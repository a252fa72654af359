import os
from functools import partial
from pathlib import Path

import dask
import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster, wait
from PIL import Image

import fastcf
from fastcf._runtime.threads import threads_for
from fastcf.cli import main
from fastcf.distributed import stationary_stats

SHAPE = (4, 3)


@pytest.fixture(scope="module")
def client():
    # With no dashboard the scheduler still serves HTTP, so give that a free loopback port.
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),  # how long a killed worker is waited for
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def paths(tmp_path, rng, monkeypatch):
    """Relative paths, from a folder that is not the workers'. The first image is too small to count."""
    monkeypatch.chdir(tmp_path)
    for index in range(13):
        Image.fromarray(rng.integers(0, 256, (10 + 15 * index, 90, 3), np.uint8)).save(f"{index}.png")
    return [f"{index}.png" for index in range(13)]


def assert_equal(actual, expected):
    assert (actual.count, actual.features) == (expected.count, expected.features)
    np.testing.assert_allclose(actual.mean, expected.mean, rtol=1e-5)
    np.testing.assert_allclose(actual.covariance(), expected.covariance(), atol=1e-7)


def test_every_server_stays_on_loopback(client):
    def hosts(server):
        return {socket.getsockname()[0] for socket in server.http_server._sockets.values()}

    assert client.scheduler.address.startswith("tcp://127.0.0.1:")
    assert client.run_on_scheduler(lambda dask_scheduler: hosts(dask_scheduler)) == {"127.0.0.1"}
    assert list(client.run(lambda dask_worker: hosts(dask_worker)).values()) == [{"127.0.0.1"}] * 2


@pytest.mark.parametrize("batch_size", [1, 256])
def test_equals_the_local_result(client, paths, batch_size):
    actual = stationary_stats(client, paths, SHAPE, cell_size=6, batch_size=batch_size)
    assert_equal(actual, fastcf.background_stats(paths, SHAPE, cell_size=6))


def test_tasks_use_one_thread(client, paths):
    stats = stationary_stats(client, paths, SHAPE, lambda image: image[None, ::8, ::8, 0] * 0 + threads_for(1e12))
    assert stats.mean.tolist() == [1]


def test_unreadable_images(client, paths):
    with pytest.raises(OSError, match=r"gone\.png"):
        stationary_stats(client, ["gone.png", *paths], SHAPE)
    line = ["stats", "gone.png", ".", "-o", "s.npz", "--max-shape", "4", "3", "--scheduler", client.scheduler.address]
    result = CliRunner().invoke(main, line)
    assert result.exit_code == 1 and "gone.png" in result.stderr
    assert_equal(fastcf.load("s.npz"), fastcf.background_stats(paths, SHAPE))


def test_refusals(client, paths):
    for bad, error in [("0.png", TypeError), ([np.zeros((40, 40))], TypeError), ([], ValueError)]:
        with pytest.raises(error, match="paths"):
            stationary_stats(client, bad, SHAPE)
    with pytest.raises(ValueError, match="three cells"):
        stationary_stats(client, paths[:1], SHAPE)


def test_a_worker_killed_midway(client, paths, tmp_path):
    def channels(image, marker=None):
        if marker and len(image) == 130 and not marker.exists():
            marker.touch()
            os._exit(1)
        return fastcf.fhog(image)

    actual = stationary_stats(client, paths, SHAPE, partial(channels, marker=tmp_path / "killed"), batch_size=1)
    assert (tmp_path / "killed").exists()
    assert_equal(actual, fastcf.background_stats(paths, SHAPE, partial(channels)))


def test_a_detector_with_another_lambda_refuses_the_result(client, paths):
    stats = stationary_stats(client, paths, (8, 8), lambda image: fastcf.fhog(image))
    detector = fastcf.Detector(features=lambda image: fastcf.fhog(image) ** 2)
    with pytest.raises(ValueError, match="gave other channels"):
        detector.fit(paths[-1:], [(10, 10, 60, 70)], stats)


def test_a_model_sent_as_a_task_outlives_its_workers(client):
    files = Path(__file__).resolve().parent / "files" / "v1"
    detector = fastcf.load(files / "detector.npz")
    model = client.submit(lambda: detector, pure=False)
    wait(model)
    client.restart_workers(client.who_has([model])[model.key])
    found = client.submit(fastcf.Detector.detect, model, files / "photo.png").result(timeout=120)
    assert len(found) == 1
    np.testing.assert_array_equal(found.boxes, detector.detect(files / "photo.png").boxes)
