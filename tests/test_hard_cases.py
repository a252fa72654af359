"""Kinds of fault that users meet in libraries for this job, at the level of the models.

Those of features, solvers, image files, annotations and model files are tested beside each.
"""

import os
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scenes
import skimage.data
from PIL import Image
from scenes import assert_finds, assert_same, corners, draw, flag_box, flags
from support import assert_layout_is_irrelevant, assert_threads_equal_serial, run_python, spoiled

import fastcf
from fastcf import Detector, LandmarkLocalizer, PatchClassifier

IMAGES, BOXES = flags(4, seed=1)
IMAGE = IMAGES[0]
BOX = BOXES[0]
USES = {
    "detector": lambda image: scenes.detector().detect(image, 0).boxes,
    "localizer": lambda image: scenes.localizer().predict(image, BOX).points,
    "classifier": lambda image: scenes.classifier().decision_function([image[-28:, -22:]]),
}
every_model = pytest.mark.parametrize("use", USES.values(), ids=USES)


@pytest.mark.parametrize("shape", [(1, 1), (2, 301), (301, 2), (11, 9)])
def test_an_image_too_small_has_no_detections(rng, shape):
    found = scenes.detector().detect(rng.random(shape), 0)
    assert (found.boxes.shape, found.scores.shape) == ((0, 4), (0,))


@pytest.mark.parametrize(("cell_size", "shape"), [(3, (11, 7)), (7, (8, 13))])
def test_odd_cells_and_prime_sizes(rng, cell_size, shape):
    detector = Detector(cell_size=cell_size, shape=shape).fit(*flags(12))
    box = flag_box(61, 23, 47)
    assert_finds(detector.detect(draw(rng, box, (101, 139))), box)


@every_model
def test_layout_and_alpha_are_irrelevant(use, tmp_path):
    assert_layout_is_irrelevant(use, [IMAGE], tmp_path)
    rgba = np.dstack([IMAGE, IMAGE[..., 0]])
    for image in (rgba, rgba[..., :3], IMAGE[..., ::-1].copy()[..., ::-1]):
        np.testing.assert_array_equal(use(image), use(IMAGE))


def test_layout_is_irrelevant_to_training(tmp_path):
    assert_layout_is_irrelevant(lambda *data: Detector().fit(*data).template_, [IMAGE[None], BOX[None]], tmp_path)


def test_copies_of_one_image_agree():
    for copy in (IMAGE * np.uint16(257), IMAGE / 255, IMAGE / np.float32(255), (IMAGE / 255).astype(">f4")):
        assert_same(scenes.detector().detect(copy), scenes.detector().detect(IMAGE), 0.1)
        assert_same(scenes.localizer().predict(copy, BOX), scenes.localizer().predict(IMAGE, BOX), 0.1)
    assert_finds(Detector().fit([image.mean(axis=2) / 255 for image in IMAGES[1:]], BOXES[1:]).detect(IMAGE), BOX)


@every_model
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_one_bad_value_is_named(use, value):
    with pytest.raises(ValueError, match=r"(image|patches\[0\]) must be finite"):
        use(spoiled(IMAGE / 255, value))


def test_a_failed_fit_leaves_the_model_as_it_was():
    detector = pickle.loads(pickle.dumps(scenes.detector()))
    with pytest.raises(ValueError, match=r"images\[1\] must be finite"):
        detector.fit([IMAGE, spoiled(IMAGE / 255)], BOXES[:2])
    assert_same(detector.detect(IMAGE), scenes.detector().detect(IMAGE))


@every_model
def test_a_constant_image_gives_finite_output(use):
    assert np.isfinite(use(np.full((120, 160), 0.3))).all()


def test_singular_training_is_explained():
    blank = np.zeros_like(IMAGES)
    assert not len(scenes.detector().detect(blank[0]))
    with pytest.raises(ValueError, match="blank"):
        Detector().fit(blank, BOXES)
    with pytest.raises(np.linalg.LinAlgError, match="raise reg"):
        LandmarkLocalizer(size=16, reg=0).fit(blank, corners(BOXES), BOXES)


def test_boxes_partly_outside_are_used(rng):
    boxes = [flag_box(-6.5, 20.25, 50), flag_box(130.5, 80.5, 48)]
    assert_finds(Detector().fit([draw(rng, box) for box in boxes], boxes).detect(IMAGE), BOX)


@pytest.mark.parametrize(
    "box",
    [
        (5, 5, 5, 9),
        (9, 9, 5, 5),
        (160, 0, 170, 9),
        (-9, -9, 0, 5),
        (0, 0, np.nan, 9),
        (0, 0, 1e300, 9),
        (0, 0, 1e-300, 9),
    ],
)
def test_a_bad_box_is_named_with_its_image(tmp_path, box):
    Image.fromarray(IMAGE).save(tmp_path / "café.png")
    with pytest.raises(ValueError, match="box 1") as error:
        Detector().fit([IMAGE, tmp_path / "café.png"], [BOX, [BOX[0], box]])
    assert "café.png" in str(error.value)


@pytest.mark.parametrize(
    ("box", "shape"),
    [
        (flag_box(2, 2, 80), (84, 64)),
        (flag_box(-6, 30, 50), (120, 160)),
        (flag_box(60, 78, 50), (120, 160)),
        (flag_box(60, 50, 34), (120, 160)),
        (flag_box(1500, 900, 700), (1700, 2100)),
    ],
    ids=["fills", "cut left", "cut below", "small", "large"],
)
def test_a_lone_object_is_found_once(rng, box, shape):
    shrink = 1 + shape[0] // 400  # drawing at full size is slow
    small = draw(rng, np.divide(box, shrink), tuple(side // shrink for side in shape))
    image = small.repeat(shrink, 0).repeat(shrink, 1)
    found = scenes.detector().detect(image, min_size=None if shrink == 1 else 100)
    assert_finds(found, np.clip(box, 0, shape[::-1] * 2))
    assert len(found) == 1


def test_an_object_cropped_to_its_box_is_found(rng):
    image = skimage.data.astronaut()
    assert_finds(Detector().fit([image], [(175, 65, 275, 180)]).detect(image[65:180, 175:275]), (0, 0, 100, 115))
    assert_finds(scenes.detector().detect(draw(rng, (0, 0, 60, 80), (80, 60))), (0, 0, 60, 80))


def test_an_interrupt_stops_a_fit_promptly(set_threads):
    set_threads(2)
    calls = []

    def interrupted(image):
        calls.append(image.shape)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Detector(features=interrupted).fit(IMAGES * 50, [*BOXES] * 50)
    assert len(calls) < 10


@every_model
def test_four_threads_equal_serial(use, set_threads):
    set_threads(1)
    assert_threads_equal_serial(use, IMAGES)


def test_four_threads_share_the_pool(set_threads):
    set_threads(2)
    assert_threads_equal_serial(lambda i: Detector().fit([IMAGES[i]], [BOXES[i]]).detect(IMAGE, 0).boxes, [0, 1])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_pool_after_a_fit():
    code = """
        import multiprocessing, fastcf, numpy as np, scenes
        fastcf.set_num_threads(2)
        images, boxes = scenes.flags(4)
        def work(seed):
            return fastcf.Detector(seed=seed).fit(images, boxes).detect(np.hstack(images), 0).boxes.tolist()
        expected = [work(0), work(1)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(work, [0, 1]).get(120) == expected)
    """
    assert run_python(code, cwd=Path(__file__).parent) == "True"


def test_a_read_only_install_without_a_home(tmp_path):
    # Permissions do not bind root, so plain files stand where the folders would have to be made.
    package = tmp_path / "fastcf"
    shutil.copytree(Path(fastcf.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__", "*.c"))
    for blocked in (tmp_path / "home", *(init.with_name("__pycache__") for init in package.rglob("__init__.py"))):
        blocked.touch()
    kept = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    code = """
        import fastcf, fastcf.solvers, os
        print(fastcf.__file__.startswith(os.getcwd()), fastcf.solve_hermitian([[[4.0]]], [[2.0]]).real.item())
    """
    assert run_python(code, cwd=tmp_path, env=kept | {"HOME": str(tmp_path / "home")}) == "True 0.5"


def traced(work):
    """The bytes that the work leaves behind, and the most that it holds."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_hundreds_of_image_sizes_leave_little_behind(rng):
    detector = scenes.detector()
    image = rng.random((3, 300, 300), np.float32)
    h = rng.random((3, 20, 20), np.float32)

    def work():
        for side in range(40, 240):
            detector.detect(image[0, :side, : 280 - side], min_size=40)
            fastcf.correlate(image[:, :side, : 280 - side], h, "circular")

    assert traced(work)[0] < 2**24


@pytest.mark.parametrize(
    ("fit", "usual"),
    [
        (lambda paths: Detector(shape=(6, 5), refine=False).fit(paths, [flag_box(3, 3, 20)] * len(paths)), 750),
        (lambda paths: LandmarkLocalizer(size=16).fit(paths, np.full((len(paths), 1, 2), 12.0)), 130),
        (lambda paths: PatchClassifier().fit(paths, np.arange(len(paths)) % 2), 150),
    ],
    ids=USES,
)
def test_memory_is_flat_in_the_number_of_images(tmp_path, set_threads, fit, usual):
    set_threads(1)
    Image.fromarray(draw(np.random.default_rng(0), flag_box(3, 3, 20), (64, 56))).save(tmp_path / "image.bmp")
    paths = [str(tmp_path / "image.bmp")] * usual
    fit(paths[:8])
    few, many = (traced(lambda count=count: fit(paths * count))[1] for count in (1, 10))
    assert many - few < 0.5 * (9 * usual * 64 * 56 * 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: scenes.detector().detect(np.broadcast_to(np.uint8(0), (20_000, 20_000))),
        lambda: scenes.detector().detect(np.broadcast_to(np.uint8(0), (4000, 6000)), min_size=1),
        lambda: fastcf.Pyramid(IMAGE).level(-60),
        lambda: fastcf.Pyramid(IMAGE, scale_step=4).level(-500),
        lambda: LandmarkLocalizer(size=512).fit([IMAGE], np.full((1, 600, 2), 50)),
        lambda: fastcf.StationaryStats((20_000, 20_000)),
        lambda: fastcf.background_stats([IMAGE], (1000, 1000)),
        lambda: fastcf.SpectralStats().update(np.broadcast_to(0.0, (1000, 1000, 128, 128)), np.zeros((128, 128))),
        lambda: fastcf.SpectralStats().update(np.broadcast_to(0.0, (999, 1000, 128, 128)), np.zeros((128, 128))),
    ],
)
def test_limits_state_the_memory_needed(call):
    with pytest.raises(ValueError, match=r"would need .* GiB"):
        call()


def test_an_unreadable_image_is_named(tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "cut.png")
    os.truncate(tmp_path / "cut.png", 2000)
    for name in ("cut.png", "absent.png"):
        with pytest.raises((OSError, ValueError), match=name):
            Detector().fit([IMAGE, tmp_path / name], BOXES[:2])
