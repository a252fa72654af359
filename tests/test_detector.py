import dataclasses
import functools

import numpy as np
import pytest
import scenes
import skimage.data
from PIL import Image
from scenes import assert_finds, assert_same, draw, edges, flag_box, flags
from support import assert_close

import fastcf
from fastcf import Detector, Pyramid, StationaryStats, background_stats
from fastcf.metrics import box_iou
from fastcf.models.detector import METHODS, _bands

IMAGES, BOXES = flags(6)
TRUTH = np.array([flag_box(20, 30, 40), flag_box(110, 60, 90), flag_box(230, 15, 56)])
SCENE = draw(np.random.default_rng(1), TRUTH, (173, 301), 30)
EMPTY = [draw(np.random.default_rng(seed), [], (200, 260), 40) for seed in range(3)]


@pytest.fixture(scope="module")
def detector():
    return scenes.detector()


@pytest.fixture(scope="module")
def plain():
    return Detector().fit(IMAGES, BOXES)


def as_files(images, folder, name):
    paths = [folder / f"{name} {index}.png" for index in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path, compress_level=0)
    return paths


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_objects_and_nothing_else(method):
    found = Detector(method).fit(*flags(12)).detect(SCENE)
    assert_finds(found, TRUTH, 0.75)
    assert len(found) == 3


def test_a_subclass_can_swap_the_learner():
    class Uniform(Detector):
        def _method(self):
            return super()._method()._replace(solve=lambda background, positives, negatives: np.ones_like(positives[0]))

    template = Uniform().fit(IMAGES, BOXES).template_
    assert template.min() == template.max() > 0


def test_one_example_from_a_real_image():
    image = skimage.data.astronaut()[:300, 100:400]
    face = np.array([75, 65, 175, 180])
    smaller = np.asarray(Image.fromarray(image).resize((210, 210)))
    assert_finds(Detector().fit([image], [face]).detect(smaller), 0.7 * face, 0.75)


def test_one_image_with_many_boxes(rng):
    boxes = [flag_box(10 + 60 * i, 10 + 75 * j, rng.uniform(36, 60)) for i in range(5) for j in range(3)]
    assert_finds(Detector().fit([draw(rng, boxes, (240, 320), 40)], [boxes]).detect(SCENE), TRUTH)


def test_tight_crops_teach_no_padding(rng):
    box = flag_box(0, 0, 48)
    detector = Detector().fit([draw(rng, box, (48, 36)) for _ in range(8)], [box] * 8, EMPTY)
    assert np.less(detector.template_.shape[1:], detector.box_shape_).all()
    assert_finds(detector.detect(SCENE, 0), TRUTH)


def test_paths_equal_arrays(tmp_path):
    from_arrays = Detector().fit(IMAGES, BOXES, EMPTY)
    from_paths = Detector().fit(as_files(IMAGES, tmp_path, "flag"), BOXES, map(str, as_files(EMPTY, tmp_path, "no")))
    assert_same(from_paths.detect(*as_files([SCENE], tmp_path, "scene"), 0), from_arrays.detect(SCENE, 0))
    assert_finds(from_arrays.detect(SCENE), TRUTH)


def test_saved_and_unrecorded_statistics_serve_as_background(tmp_path):
    fastcf.save(background_stats(EMPTY, (16, 14), cell_size=6), tmp_path / "stats")
    unrecorded = StationaryStats((16, 14))
    for image in EMPTY:
        unrecorded.update(fastcf.fhog(image, 6))
    first = Detector().fit(IMAGES, BOXES, fastcf.load(tmp_path / "stats"))
    assert first.cell_size_ == 6
    assert_finds(first.detect(SCENE), TRUTH)
    assert_close(Detector(cell_size=6).fit(IMAGES, BOXES, unrecorded).template_, first.template_, 1e-4)


def test_statistics_that_do_not_fit_are_refused(rng):
    stats = background_stats(EMPTY[:1], (8, 6))
    for detector, background, words in [
        (Detector(cell_size=4), stats, "features"),
        (Detector(features=edges), stats, "features"),
        (Detector(shape=(8, 7)), stats, "max_shape"),
        (Detector("circulant-crop", shape=(8, 6)), stats, "max_shape"),
        (Detector(), StationaryStats((8, 6)), "empty"),
        (Detector(), StationaryStats((8, 6)).update(rng.random((3, 9, 9))), "31 channels"),
    ]:
        with pytest.raises(ValueError, match=words):
            detector.fit(IMAGES, BOXES, background)
    assert np.less_equal(Detector().fit(IMAGES, BOXES, stats).template_.shape[1:], (8, 6)).all()


def test_ignored_objects_are_not_negatives():
    images, boxes = flags(12)
    labelled = [*boxes[:4], *[None] * 8]
    hidden = [*[None] * 4, *boxes[4:]]

    def margin(ignore):
        return Detector().fit(images, labelled, ignore=ignore).detect(SCENE, 0).scores[2]

    assert margin(hidden) > max(0.95, margin(None))


@pytest.mark.parametrize("features", [{}, {"features": edges, "cell_size": 4}], ids=["fhog", "own"])
def test_mirroring(features):
    both, one = (Detector(mirror=mirror, **features).fit(*flags(12)) for mirror in (True, False))
    assert_finds(both.detect(SCENE[:, ::-1]), np.abs(TRUTH[:, [2, 1, 0, 3]] - (301, 0, 301, 0)))
    assert_finds(one.detect(SCENE), TRUTH)
    left, right = (one.detect(image, 0).scores[:3] for image in (SCENE[:, ::-1], SCENE))
    assert left.max() < right.min()


def test_an_extractor_always_gets_its_own_floats():
    seen = []

    def careless(image):
        seen.append((image.dtype, image.max() <= 1.001, image.flags.c_contiguous))
        channels = edges(image)
        image[...] = 0
        return channels

    images = [EMPTY[0].copy(), EMPTY[1] / np.float32(255)]
    stats = background_stats(images, features=careless, cell_size=4)
    assert_finds(Detector(features=careless).fit(IMAGES, BOXES, stats).detect(SCENE, 0), TRUTH)
    assert set(seen) == {(np.dtype(np.float32), True, True)}
    assert all(image.any() for image in images)


@pytest.mark.parametrize(
    ("features", "words"),
    [
        ("hog", "features must be"),
        (lambda image: image[..., 0], "shape"),
        (lambda image: image.transpose(2, 0, 1), "cell_size"),
        (lambda image: edges(image) * np.nan, "finite"),
        (lambda image: edges(image).astype(float) * 1e60, "rescale"),
    ],
)
def test_bad_extractors_are_explained(features, words):
    with pytest.raises(ValueError, match=words):
        Detector(features=features, cell_size=4).fit(IMAGES, BOXES)


def test_a_shared_pyramid_equals_separate_calls(detector):
    pyramid = Pyramid(SCENE, scale_step=1.3)
    for each in (detector, Detector("toeplitz", shape=(7, 6)).fit(IMAGES, BOXES)):
        assert_same(each.detect(pyramid, 0), each.detect(SCENE, 0, scale_step=1.3), 1e-4)
    with pytest.raises(ValueError, match="scale_step"):
        detector.detect(pyramid, scale_step=1.2)
    with pytest.raises(ValueError, match="cell_size 6"):
        detector.detect(Pyramid(SCENE, cell_size=6))


def test_extractors_that_share_a_name_are_told_apart():
    def fhog(image, power=1):
        return edges(image) ** power

    first = functools.partial(fhog, power=1)
    second = functools.partial(fhog, power=2)
    detector = Detector(features=first, cell_size=4).fit(IMAGES, BOXES)
    assert_same(detector.detect(Pyramid(SCENE, first, 4)), detector.detect(SCENE), 1e-4)
    with pytest.raises(ValueError, match="pyramid"):
        detector.detect(Pyramid(SCENE, second, 4))
    with pytest.raises(ValueError, match="features"):
        background_stats(EMPTY, features=fhog) + background_stats(EMPTY)


@pytest.mark.parametrize(
    ("least", "most", "wanted"), [(75, np.inf, [1]), (None, 41, [0]), (56, 56, [2]), (900, None, [])]
)
def test_sizes_limit_the_scan(detector, least, most, wanted):
    found = detector.detect(SCENE, 0, least, most)
    assert np.flatnonzero((box_iou(TRUTH, found.boxes) > 0.8).any(axis=1)).tolist() == wanted


def test_a_higher_threshold_or_a_lower_count_gives_a_prefix(detector):
    everything = detector.detect(SCENE, 0, max_detections=10**9)
    assert (np.diff(everything.scores) <= 0).all()
    assert (everything.boxes >= 0).all() and (everything.boxes <= (301, 173) * 2).all()
    for threshold in (*(everything.scores[[5, 12, 20]] * 0.999), 0.5, 1):
        found = detector.detect(SCENE, threshold)
        kept = everything.scores >= threshold
        np.testing.assert_allclose(found.boxes, everything.boxes[kept])
        np.testing.assert_allclose(found.scores, everything.scores[kept])
    np.testing.assert_array_equal(detector.detect(SCENE, 0, max_detections=7).boxes, everything.boxes[:7])


def test_bands_equal_whole_levels(detector, monkeypatch, set_threads, simd):
    set_threads(1)
    whole = detector.detect(SCENE, 0)
    monkeypatch.setattr(_bands, "BANDS", dataclasses.replace(_bands.BANDS, band_cells=50))
    assert_same(detector.detect(SCENE, 0), whole, 1e-3)


def test_only_the_seed_changes_a_fit(plain, set_threads):
    np.testing.assert_array_equal(Detector().fit(IMAGES, BOXES).template_, plain.template_)
    assert not np.array_equal(Detector(seed=1).fit(IMAGES, BOXES).template_, plain.template_)
    for count in (1, 2):
        set_threads(count)
        assert_close(Detector().fit(IMAGES, BOXES).template_, plain.template_, 1e-3)
        assert_finds(plain.detect(SCENE), TRUTH)


def test_threads_do_not_change_detections(detector, set_threads):
    set_threads(1)
    alone = detector.detect(SCENE, 0)
    set_threads(2)
    assert_same(detector.detect(SCENE, 0), alone, 1e-3)


def test_generators_lists_and_pillow_images(plain):
    other = Detector().fit(map(Image.fromarray, IMAGES), (box.tolist() for box in BOXES))
    np.testing.assert_array_equal(other.template_, plain.template_)
    assert_same(plain.detect((SCENE / 255).tolist()), plain.detect(SCENE), 0.1)
    assert_same(plain.detect(SCENE.astype(float)), plain.detect(SCENE), 0.1)


@pytest.mark.parametrize("mode", ["P", "LA", "CMYK", "YCbCr", "HSV"])
def test_pillow_modes_are_seen_in_their_colours(detector, mode):
    image = Image.fromarray(SCENE).convert(mode)
    assert_same(detector.detect(image, 0), detector.detect(np.asarray(image.convert("RGB")), 0))


def test_grey_and_colour_images_mix():
    mixed = [image[..., 1] if index % 2 else image / 255 for index, image in enumerate(IMAGES)]
    assert_finds(Detector().fit(mixed, BOXES).detect(SCENE), TRUTH)


@pytest.mark.parametrize("box", [(10, 20, 150, 21), (20, 5, 20.5, 110), (9, 9, 9.01, 9.01), (-1e6, -1e6, 1e6, 1e6)])
def test_one_odd_box_does_no_harm(box):
    detector = Detector().fit([*IMAGES, EMPTY[0]], [*BOXES, box])
    assert detector.min_size_ > 8
    assert_finds(detector.detect(SCENE), TRUTH)


def test_settings_follow_scikit_learn(plain):
    detector = Detector(shape=np.array([8, 6]), reg=np.float32(0.5), mirror=np.False_, seed=np.uint8(0))
    assert repr(detector) == "Detector(shape=(8, 6), mirror=False, reg=0.5)"
    assert detector.fit(IMAGES, BOXES).template_.shape == (31, 8, 6)
    assert detector.set_params(method="mccf").get_params()["method"] == "mccf"
    with pytest.raises(ValueError, match="call fit"):
        detector.detect(SCENE)


@pytest.mark.parametrize(
    "setting",
    [
        {"method": "svm"},
        {"shape": 8},
        {"shape": (8, 129)},
        {"reg": np.nan},
        {"mirror": "no"},
        {"refine": "yes"},
        {"partial": None},
        {"rotations": 0},
        {"cell_size": 0},
        {"seed": None},
    ],
    ids=str,
)
def test_bad_settings_are_named(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        Detector(**setting).fit(IMAGES, BOXES)


@pytest.mark.parametrize(
    ("images", "boxes", "words"),
    [
        (IMAGES[0], BOXES[0], "put it in a list"),
        (IMAGES[0][..., :1], BOXES[0], "put it in a list"),
        ("image.jpg", BOXES[0], "put one in a list"),
        ({"a.jpg", "b.jpg"}, BOXES[:2], "fixed order"),
        ([], [], "empty"),
        (IMAGES, BOXES[:2], "one entry for each"),
        (IMAGES, 4, "boxes must be"),
        (IMAGES, [[]] * 6, "at least one box"),
        (IMAGES, BOXES / 160, "in pixels"),
        ([IMAGES[0].astype(np.int64)], BOXES[:1], r"images\[0\].*int64.*np.uint8"),
        ([[[0.5, 0.5], [0.5]]], BOXES[:1], r"images\[0\].*differ in length"),
    ],
)
def test_bad_training_data_is_explained(images, boxes, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Detector().fit(images, boxes)


@pytest.mark.parametrize(
    "argument",
    [
        {"threshold": 1.5},
        {"threshold": np.nan},
        {"min_size": 0},
        {"max_size": 1e-300},
        {"min_size": 50, "max_size": 40},
        {"scale_step": 1},
        {"max_detections": 0},
    ],
    ids=str,
)
def test_bad_detection_arguments_are_named(detector, argument):
    with pytest.raises(ValueError, match=next(iter(argument))):
        detector.detect(SCENE, **argument)


def test_statistics_never_record_settings_that_did_not_make_them(rng):
    images = [rng.random((120, 160))]
    with pytest.raises(ValueError, match="one value every cell_size=8"):
        fastcf.background_stats(images, (3, 3), functools.partial(fastcf.fhog, cell_size=3))
    a, b = (
        fastcf.background_stats(images, (3, 3), functools.partial(fastcf.dense_hog, block_size=n), 1) for n in (2, 3)
    )
    with pytest.raises(ValueError, match=r"block_size=2.*block_size=3"):
        a + b


def test_a_class_that_cannot_be_learned_does_not_flood_the_output(rng):
    images = [getattr(skimage.data, name)() for name in ("camera", "coffee", "chelsea", "rocket", "astronaut")]
    corners = rng.uniform(0, 200, (4, 3, 2))
    with pytest.warns(UserWarning, match="average precision is poor"):
        detector = Detector().fit(images[:4], np.concatenate([corners, corners + 70], axis=2))
    assert len(detector.detect(images[4])) < 5


def test_an_extractor_sees_a_level_of_under_100_000_cells_whole():
    """Release 0.1.0 cut none of these, and its files must give the same results."""
    heights = []

    def brightness(image):
        heights.append(len(image))
        return np.atleast_3d(image)[None, 1::2, 1::2, 0]

    detector = Detector("toeplitz", features=brightness, cell_size=2).fit(*flags(6))
    size = 2 * detector.box_shape_[0]
    heights.clear()
    detector.detect(np.zeros((540, 560)), min_size=size, max_size=size)
    assert len(heights) == 1 and heights[0] >= 540
