"""The tracker, on a real picture that moves along a known path."""

import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from moving import box_at, frame_with, wandering

from fastcf import Tracker
from fastcf.metrics import track_iou

PATH = wandering(25)


@pytest.fixture(scope="module")
def frames():
    return [frame_with(box) for box in PATH]


def follow(tracker, frames):
    """Boxes, scores and flags."""
    return [np.array(column) for column in zip(*map(tracker.update, frames), strict=True)]


def run(frames, box):
    return follow(Tracker().init(frames[0], box), frames[1:])


def assert_same(results, expected):
    for column, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(column, wanted)


def test_it_follows_a_path(frames, simd):
    boxes, scores, found = run(frames, PATH[0])
    assert np.abs(boxes - PATH[1:]).max() < 2
    assert found.all() and ((scores > 0.5) & (scores <= 1)).all()


@pytest.mark.parametrize(("x_growth", "y_growth"), [(1.012, 1.012), (0.99, 0.99), (1.006, 0.996)])
def test_it_follows_scale_and_aspect(x_growth, y_growth):
    path = np.array([box_at(150 + 2 * n, 160, 52 * x_growth**n, 64 * y_growth**n) for n in range(60)])
    boxes, _, found = run([frame_with(box) for box in path], path[0])
    assert found.all() and track_iou(boxes, path[1:]).min() > 0.8
    np.testing.assert_allclose(boxes[-1, 2:] - boxes[-1, :2], path[-1, 2:] - path[-1, :2], rtol=0.1)


def test_it_is_lost_behind_an_occluder_and_found_beyond_it():
    path = np.array([box_at(90 + 4 * n, 160) for n in range(80)])
    boxes, _, found = run([frame_with(box, occluder=(170, 80, 290, 240)) for box in path], path[0])
    is_hidden = (path[1:, 0] >= 170) & (path[1:, 2] <= 290)
    assert found[:10].all() and not found[is_hidden].any()
    assert found[-10:].all() and track_iou(boxes[-10:], path[-10:]).min() > 0.7


@pytest.mark.parametrize("gap", [frame_with(), np.zeros((320, 480, 3), np.uint8)], ids=["gone", "blank"])
def test_nothing_is_learned_while_it_is_gone_and_it_is_found_far_away(frames, gap):
    tracker = Tracker().init(frames[0], PATH[0])
    last = follow(tracker, frames[1:8])[0][-1]
    before = tracker._track.position._filter.taps.copy()
    boxes, scores, found = follow(tracker, [gap] * 40)
    assert not found.any() and (scores >= 0).all() and (boxes == last).all()
    np.testing.assert_array_equal(tracker._track.position._filter.taps, before)
    boxes, _, found = follow(tracker, [frame_with(box_at(420, 60))] * 40)
    assert found[-1] and np.abs(boxes[-1] - box_at(420, 60)).max() < 4


def test_a_drift_that_the_filter_has_learned_is_noticed_and_undone(frames):
    tracker = Tracker().init(frames[0], PATH[0])
    follow(tracker, frames[1:])
    cover = np.add(PATH[-1], (-20, -20, 20, 20))
    face, cat = frames[-1] / 255, frame_with(occluder=cover) / 255
    _, _, found = follow(tracker, (face + (cat - face) * min(n / 40, 1) for n in range(55)))
    assert found[:10].all() and not found[-5:].any() and not tracker._track.is_hidden
    boxes, _, found = follow(tracker, [frame_with(box_at(380, 80), cover)] * 40)
    assert found[-1] and np.abs(boxes[-1] - box_at(380, 80)).max() < 6


def test_a_target_that_leaves_the_frame_is_lost_and_found_when_it_returns():
    path = [box_at(x, 160) for x in [*range(400, 600, 5), *range(600, 380, -5)]]
    boxes, _, found = run([frame_with(box) for box in path], path[0])
    assert not found[28:50].any() and found[-1] and np.abs(boxes[-1] - path[-1]).max() < 5


def test_a_still_target_gives_a_still_box(frames, rng):
    noisy = [(frames[0] + rng.normal(0, 2, frames[0].shape)).clip(0, 255).astype(np.uint8) for _ in range(15)]
    boxes, _, found = run(noisy, PATH[0])
    assert found.all() and (boxes == PATH[0]).all()
    boxes, _, _ = run(frames + frames[-1:] * 30, PATH[0])
    assert (boxes[-20:] == boxes[-1]).all()


def test_a_crawl_is_not_taken_for_stillness(frames):
    def shifted(pixels):
        whole, part = divmod(pixels, 1)
        return ((1 - part) * np.roll(frames[0], int(whole), 1) + part * np.roll(frames[0], int(whole) + 1, 1)) / 255

    tracker = Tracker().init(frames[0], PATH[0])
    boxes, _, _ = follow(tracker, (shifted(0.05 * n) for n in range(1, 101)))
    np.testing.assert_allclose(boxes[-1], PATH[0] + (5, 0, 5, 0), atol=1.5)


LAYOUTS = {
    "reversed colours": lambda frame: frame[..., ::-1].copy()[..., ::-1],
    "Fortran": np.asfortranarray,
    "alpha": lambda frame: np.dstack([frame, frame[..., 0]]),
    "strided": lambda frame: frame.repeat(2, 1)[:, ::2],
    "read-only": lambda frame: np.broadcast_to(frame, frame.shape),
    "uint16": lambda frame: frame * np.uint16(257),
    "float": lambda frame: frame / 255,
}
RANGES = {
    "grey": lambda frame: frame[..., 1],
    "10 bits in 16": lambda frame: frame * np.uint16(4),
    "thermal": lambda frame: frame[..., 1] + np.uint16(30_000),
    "floats to 255": lambda frame: frame.astype(np.float32),
}


@pytest.mark.parametrize("kind", LAYOUTS | RANGES)
def test_any_kind_of_frame_works(frames, kind):
    boxes, _, found = run([*map((LAYOUTS | RANGES)[kind], frames[:10])], PATH[0])
    expected, tolerance = (run(frames[:10], PATH[0])[0], 0.1) if kind in LAYOUTS else (PATH[1:10], 2)
    assert found.all() and np.abs(boxes - expected).max() < tolerance


@pytest.mark.parametrize(
    "box",
    [(-10, 150, 490, 160), (200, 5, 206, 315), (118, 150, 120, 152), (-40, 100, 40, 180), (-20, -20, 500, 340)],
    ids=["wide", "tall", "tiny", "half outside", "whole frame"],
)
def test_odd_boxes_are_tracked(frames, box):
    boxes, _, found = run([np.roll(frames[0], (n, n), (0, 1)) for n in range(9)], box)
    expected = np.add(box, 8)
    assert found.all() and (np.abs(boxes[-1] - expected) <= 1 + 0.05 * np.tile(expected[2:] - expected[:2], 2)).all()


@pytest.mark.parametrize("seed", range(12))
def test_noise_and_blanks_never_break_the_box(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 90, 2)
    corner = rng.uniform(0, shape[::-1])
    box = np.concatenate([corner - 10 ** rng.uniform(-2, 2, 2), corner + 2])
    boxes, scores, found = run([rng.random(shape) * rng.integers(2) + rng.integers(2) for _ in range(20)], box)
    assert np.isfinite(boxes).all() and (boxes[:, 2:] - boxes[:, :2] > 1.9).all()
    assert ((scores >= 0) & (scores <= 1)).all() and (found == (scores > 0.5)).all()


def test_a_large_frame_is_neither_copied_nor_scanned(frames):
    large = np.full((2160, 3840), np.nan, np.float32)
    large[:320, :480] = frames[0][..., 1] / 255
    tracker = Tracker().init(large, PATH[0])
    large[:320, :480] = frames[1][..., 1] / 255
    tracemalloc.start()
    result = tracker.update(large)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3e6 and np.abs(result.box - PATH[1]).max() < 2


def test_a_large_target_is_tracked_though_rows_are_skipped(frames):
    boxes, _, found = run([frame.repeat(6, 0).repeat(6, 1) for frame in frames[:5]], 6 * PATH[0])
    assert found.all() and np.abs(boxes / 6 - PATH[1:5]).max() < 1.5


def test_it_is_deterministic_across_pickles_threads_and_restarts(frames):
    expected = run(frames, PATH[0])
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(run, [frames] * 4, [PATH[0]] * 4):
            assert_same(results, expected)
    tracker = pickle.loads(pickle.dumps(Tracker())).init(frames[5], (10, 10, 60, 40)).init(frames[0], PATH[0])
    follow(tracker, frames[1:10])
    size = len(pickle.dumps(tracker))
    assert_same(follow(pickle.loads(pickle.dumps(tracker)), frames[10:]), [column[9:] for column in expected])
    follow(tracker, frames[10:])
    assert len(pickle.dumps(tracker)) < size + 500


def test_a_refused_call_changes_nothing(frames):
    with pytest.raises(ValueError, match="call init"):
        Tracker().update(frames[0])
    tracker = Tracker().init(frames[0], PATH[0])
    spoiled = frames[1] / 255
    spoiled[160, 120] = np.nan
    for image, message in [(spoiled, "image must be finite"), (frames[1][:300], "300 tall.*480 by 320"), ([], "shape")]:
        with pytest.raises(ValueError, match=message):
            tracker.update(image)
    with pytest.raises(TypeError, match="image"):
        tracker.update(None)
    for box in [(50, 50, 20, 80), (500, 0, 550, 40), (0.1, 0.1, 0.4, 0.5), (0, 0, 9, np.nan), (0, 0, 9, 1e8), PATH, []]:
        with pytest.raises(ValueError, match="box"):
            tracker.init(frames[0], box)
    assert_same(follow(tracker, frames[1:]), run(frames, PATH[0]))


def test_only_init_compiles_plans_or_imports():
    script = """
import sys, numpy as np, fastcf
tracker = fastcf.Tracker()
assert "numba" not in sys.modules
scene = np.random.default_rng(0).random((40, 60, 3)).repeat(5, 0).repeat(5, 1)
tracker.init(scene, (100, 80, 150, 120))

import numba.core.dispatcher, pyfftw
numba.core.dispatcher.Dispatcher.compile = pyfftw.FFTW = fastcf._runtime.jobs.Job.program = None
modules = set(sys.modules)
frames = [np.roll(scene, 3, 1), 0 * scene, scene, (255 * np.roll(scene, 3, 0)).astype(np.uint8)]
assert [tracker.update(frame).found for frame in frames] == [True, False, True, True]
assert set(sys.modules) == modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
