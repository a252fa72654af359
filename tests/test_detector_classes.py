"""Classes, colour, rotation, counting and the held-out report."""

import functools
import pickle

import numpy as np
import pytest
import scenes
import skimage.data
from scenes import assert_finds, assert_same, bracket, disc, draw, flag_box, flags, sheet
from scipy import ndimage
from scipy.special import logit
from skimage.filters import sobel
from skimage.segmentation import watershed
from support import run_python

import fastcf
from fastcf import Detector
from fastcf.metrics import box_iou
from fastcf.models.detector._advice import advise
from fastcf.models.detector._state import ClassReport

NAMES = np.array(["left", "right", "red", "green"])


def part(pen, index, x, y):
    if index % 4 < 2:
        bracket(pen, x, y, mirrored=index % 4 == 1)
    else:
        disc(pen, x, y, (200, 30, 30) if index % 4 == 2 else (30, 140, 30))


@functools.cache
def sorter():
    images, boxes = zip(*(sheet(2, 4, part, seed) for seed in range(6)), strict=True)
    return Detector().fit(images, boxes, labels=[np.tile(NAMES, 2)] * 6)


PARTS, PART_BOXES = sheet(3, 4, part, seed=9)


def test_classes_that_differ_in_colour_or_handedness():
    found = sorter().detect(PARTS)
    assert sorter().classes_ == sorted(NAMES) and len(found) == 12 and not found.angles.any()
    assert_finds(found, PART_BOXES, 0.8)
    assert (found.labels == NAMES[box_iou(found.boxes, PART_BOXES).argmax(axis=1) % 4]).all()
    for report in sorter().report_.values():
        assert report["boxes"] == 12 and min(report["precision"], report["recall"], report["average_precision"]) > 0.9


def test_score_names_each_box_s_class():
    scores = sorter().score(PARTS, [*PART_BOXES[:4], PART_BOXES[0] + 40])
    assert ((scores > 0.5) == (np.append(NAMES, "")[:, None] == sorter().classes_)).all()
    assert sorter().score(PARTS, []).shape == (0, 4)
    with pytest.raises(ValueError, match="outside"):
        sorter().score(PARTS, [900, 0, 950, 50])


def test_score_takes_a_shared_pyramid():
    np.testing.assert_array_equal(sorter().score(fastcf.Pyramid(PARTS), PART_BOXES), sorter().score(PARTS, PART_BOXES))


def test_assigning_the_threshold_moves_the_first_class_s_scores_in_colour_and_in_grey():
    detector = pickle.loads(pickle.dumps(sorter()))
    assert detector.refiner_.colour_head is not None
    detector.threshold_ += 2
    assert detector.threshold_ == pytest.approx(sorter().threshold_ + 2)
    for image, calibration in (
        (PARTS, detector.refiner_.colour_head.calibration),
        (PARTS[..., 1], detector.calibration_),
    ):
        before, after = (logit(each.score(image, PART_BOXES[3])[0]) for each in (sorter(), detector))
        np.testing.assert_allclose(before - after, [2 * calibration.slope, 0, 0, 0], atol=1e-4)


@pytest.mark.parametrize("refine", [False, True])
def test_score_agrees_with_detect(refine):
    detector = Detector(refine=refine).fit(*flags(12))
    image = flags(1, seed=5)[0][0]
    found = detector.detect(image)
    assert (detector.refiner_ is not None) == refine
    np.testing.assert_allclose(detector.score(image, found.boxes)[:, 0], found.scores, atol=0.1)


def test_a_colour_model_works_on_grey_images():
    grey = PARTS @ np.array([0.3, 0.59, 0.11]) / 255
    found = sorter().detect(grey)
    assert sorter().refiner_.colour_head is not None
    assert sorted(found.labels[np.isin(found.labels, NAMES[:2])]) == ["left"] * 3 + ["right"] * 3
    stacked = sorter().detect(np.dstack([grey] * 3))
    assert_same(stacked, found, 0.1)  # pixels; three channels round differently
    np.testing.assert_allclose(stacked.scores, found.scores, atol=0.01)


def test_both_stages_survive_a_file_and_need_only_numpy(tmp_path):
    fastcf.save(sorter(), tmp_path / "model.npz")
    for restored in (fastcf.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(sorter()))):
        assert_same(restored.detect(PARTS, 0), sorter().detect(PARTS, 0))
        assert (restored.report_, restored.classes_) == (sorter().report_, sorter().classes_)
    code = """
        import sys, fastcf, numpy as np
        detector, image = fastcf.load(sys.argv[1]), np.random.default_rng(0).random((99, 120, 3))
        detector.detect(image), detector.score(image, [0, 0, 50, 50])
        print(sorted({"numba", "scipy", "pyfftw", "threadpoolctl"} & set(sys.modules)))
    """
    assert run_python(code, tmp_path / "model.npz") == "[]"


@pytest.mark.parametrize("examples", [1, 6])
def test_rotations_give_each_object_s_angle(rng, examples):
    upright, boxes = sheet(2, 3, lambda pen, i, x, y: i < examples and bracket(pen, x, y))
    angles = rng.uniform(-180, 180, 20)
    image, truth = sheet(4, 5, lambda pen, i, x, y: bracket(pen, x, y, angles[i]))
    detector = Detector(rotations=12).fit([upright], [boxes[:examples]])
    found = detector.detect(image)
    assert len(found) == 20
    assert_finds(found, truth)
    errors = (found.angles - angles[box_iou(found.boxes, truth).argmax(axis=1)] + 180) % 360 - 180
    assert np.abs(errors).mean() < 3 and np.abs(errors).max() < 8
    assert (detector.score(image, truth) > 0.5).mean() > 0.7


@pytest.mark.parametrize("examples", [1, 3, 4, 8])
def test_counting_from_a_few_examples(examples):
    image, boxes = sheet(9, 12, lambda pen, _, x, y: bracket(pen, x, y))
    detector = Detector().fit([image], [np.random.default_rng(examples).permutation(boxes)[:examples]])
    assert len(detector.detect(image)) == 108
    assert detector.report_["object"]["precision"] is None and detector.report_["object"]["boxes"] == examples


@pytest.mark.parametrize("first", [0, 2], ids=["mirror images", "other colours"])
def test_counting_leaves_out_look_alikes(first):
    assert_finds(found := Detector().fit([PARTS], [PART_BOXES[first]]).detect(PARTS), PART_BOXES[first::4])
    assert len(found) == 3


def test_thousands_of_objects_are_all_reported():
    assert len(sorter().detect(np.tile(PARTS, (14, 12, 1)))) == 12 * 14 * 12


def test_partial_labels_are_noticed_and_can_be_used():
    images, boxes = zip(*(sheet(2, 3, lambda pen, _, x, y: bracket(pen, x, y), seed) for seed in range(6)), strict=True)
    some = [each[index : index + 1] for index, each in enumerate(boxes)]
    with pytest.warns(UserWarning, match="partial=True"):
        Detector().fit(images, some)
    assert len(Detector(partial=True).fit(images, some).detect(images[0])) == 6


def test_labels_that_are_declared_complete_are_not_called_partial():
    images, boxes = zip(*(sheet(2, 3, lambda pen, _, x, y: bracket(pen, x, y), seed) for seed in range(6)), strict=True)
    with pytest.warns(UserWarning, match="average precision is poor") as said:
        Detector(partial=False, refine=False).fit(images, [each[:1] for each in boxes])
    assert "partial" not in str(said[0].message)


@pytest.mark.parametrize(
    ("average_precision", "look_alikes", "start"),
    [
        (0.2, 0.0, "held-out average precision is poor: 'nut' has 0.20. Add more"),
        (0.5, 1.0, "the labels of 'nut' may be partial"),
        (0.2, 1.0, "held-out average precision is poor: 'nut' has 0.20. The labels of 'nut' may be partial"),
    ],
)
def test_advice_names_only_the_faults_that_it_found(average_precision, look_alikes, start):
    reports = (ClassReport(1, 1, 1, 9), ClassReport(0.5, 0.5, average_precision, 9))
    with pytest.warns(UserWarning, match=f"^{start}"):
        advise(("bolt", "nut"), reports, [0.0, look_alikes])


def test_one_small_background_image_does_no_harm():
    scene = draw(np.random.default_rng(1), flag_box(20, 30, 50), (200, 300), 40)
    small = scene[100:140, 100:190]
    for background in ([small], fastcf.background_stats([small])):
        assert len(Detector().fit(*flags(6), background).detect(scene)) == 1


def test_tight_crops_need_a_background_and_then_find_one_face():
    faces, boxes = skimage.data.lfw_subset()[:100], [[0, 0, 25, 25]] * 100
    with pytest.raises(ValueError, match="background="):
        Detector().fit(faces, boxes)
    background = [getattr(skimage.data, name)() for name in ("camera", "coffee", "chelsea", "rocket")]
    detector = Detector().fit(faces, boxes, background)
    assert_finds(found := detector.detect(skimage.data.astronaut()), [168, 65, 278, 176])
    assert len(found) == 1 and not len(detector.detect(skimage.data.brick()))


@pytest.mark.parametrize("as_statistics", [False, True])
def test_one_tight_crop_finds_others_of_its_kind(as_statistics):
    coins = skimage.data.coins()
    background = [getattr(skimage.data, name)() for name in ("camera", "coffee", "chelsea", "rocket")]
    if as_statistics:
        background = fastcf.background_stats(background, (16, 16))
    detector = Detector().fit([coins[16:72, 305:365]], [[0, 0, 60, 56]], background)
    markers = np.select([coins < 30, coins > 150], [1, 2])
    regions, _ = ndimage.label(ndimage.binary_fill_holes(watershed(sobel(coins), markers) == 2))
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(regions) if x.stop - x.start > 20]
    hits = box_iou(detector.detect(coins).boxes, boxes) > 0.5
    assert len(boxes) == 24 and hits.any(axis=0).sum() >= 10 and hits.any(axis=1).mean() > 0.8


def test_tight_crops_of_many_sizes_are_crops_too():
    sides = np.random.default_rng(0).integers(25, 120, 100).tolist()
    pairs = zip(skimage.data.lfw_subset()[:100], sides, strict=True)
    faces = [fastcf.crop(face, [0, 0, 25, 25], (side, side)) for face, side in pairs]
    boxes = [[0, 0, side, side] for side in sides]
    with pytest.raises(ValueError, match="background="):
        Detector().fit(faces, boxes)
    background = [getattr(skimage.data, name)() for name in ("camera", "coffee", "chelsea", "rocket")]
    assert_finds(Detector().fit(faces, boxes, background).detect(skimage.data.astronaut()), [168, 65, 278, 176])


def test_only_the_sizes_of_training_are_scanned():
    image = draw(np.random.default_rng(0), flag_box(60, 20, 240), (300, 320))
    assert np.diff(scenes.detector().detect(image, 0).boxes[:, 1::2]).max() < 200
    assert_finds(scenes.detector().detect(image, min_size=100), flag_box(60, 20, 240))


def test_small_values_in_a_wide_type_are_refused():
    with pytest.raises(ValueError, match=r"uint32.*only 2"):
        sorter().detect(PARTS.astype(np.uint32))
    assert_finds(sorter().detect(PARTS * np.uint32(0x01010101)), PART_BOXES)


def test_reused_statistics_keep_the_default_cells():
    stats = fastcf.background_stats(flags(6)[0])
    assert Detector("toeplitz").fit(*flags(6), stats).cell_size_ == scenes.detector().cell_size_


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ("a", "one list"),
        ([["a"]], "each of the 2 images"),
        (["a", "b"], "one name a box"),
        ([["a"], []], r"images\[1\]"),
        ([["a"], [1.5]], "strings"),
    ],
)
def test_bad_labels_are_explained(labels, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Detector().fit(*flags(2), labels=labels)


def test_a_class_with_one_box_is_learned_but_not_measured():
    images, boxes = flags(12)
    detector = Detector().fit([*images, PARTS[:80, :80]], [*boxes, PART_BOXES[0]], labels=[[7]] * 12 + [["array"]])
    assert detector.report_["array"] == {"precision": None, "recall": None, "average_precision": None, "boxes": 1}
    assert detector.report_["7"]["recall"] > 0.8
    assert "array" in detector.detect(PARTS).labels
