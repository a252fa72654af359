import json
import os

import numpy as np
import pytest
from PIL import Image

from fastcf import read_annotations, read_image
from fastcf.io import escape_formula

HEADER = "filename,xmin,ymin,xmax,ymax"
TABLE = f"{HEADER},class,nose_x,nose_y\na.jpg,10,20.5,30,40,cat,15.25,25\nb.jpg,1,2,3,4,big dog,,\n"
YOLO = "0 0.5 0.5 0.5 0.25\n"
YOLO_BOX = [50, 37.5, 150, 62.5]


@pytest.fixture
def write(tmp_path):
    """Write text files and 200x100 images under the test's folder; return the last path."""

    def write(name, text=None, images=()):
        for path in (tmp_path / file for file in (*images, name)):
            path.parent.mkdir(parents=True, exist_ok=True)
        for image in images:
            Image.new("L", (200, 100)).save(tmp_path / image, "JPEG")
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def lists(arrays):
    return [array.tolist() for array in arrays]


def voc(filename="a.jpg", extra=""):
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40.5</ymax></bndbox>"
    part = "<part><name>ear</name><bndbox><xmin>9</xmin></bndbox></part>"
    cat = f"<object>{part}<name>cat</name>{extra}{box}</object>"
    return f"<annotation><filename>{filename}</filename>{cat}</annotation>"


def coco(*annotations, images=None):
    document = {
        "images": images or [{"id": 7, "file_name": "a.jpg"}, {"id": 3, "file_name": "b.jpg"}],
        "categories": [{"id": 4, "name": "cat", "keypoints": ["nose", "ear"]}, {"id": 9, "name": "dog"}],
        "annotations": [{"image_id": 7, "category_id": 4, "bbox": [1, 2, 3, 4]} | a for a in annotations],
    }
    return json.dumps(document)


def labelme(*shapes):
    records = [{"label": "cat", "shape_type": kind, "points": points, "group_id": 1} for kind, points in shapes]
    return json.dumps({"imagePath": "a.jpg", "imageWidth": 200, "imageHeight": 100, "shapes": records})


def test_coco(write):
    annotations = [
        {"keypoints": [5, 6, 2, 0, 0, 0]},
        {"iscrowd": 1, "bbox": [0, 0, 9, 9]},
        {"attributes": {"difficult": True}, "bbox": [0, 0, 8, 8]},
        {"image_id": "3", "category_id": 9.0},
    ]
    path = write("set.json", coco(*annotations), ["a.jpg", "b.jpg"])
    dataset = read_annotations(path)
    assert (len(dataset), dataset.image_ids, dataset.category_ids) == (2, [7, 3], {"cat": 4, "dog": 9})
    assert lists(dataset.boxes) == [[[1, 2, 4, 6]]] * 2
    assert lists(dataset.ignore) == [[[0, 0, 9, 9], [0, 0, 8, 8]], []]
    assert (dataset.labels, dataset.point_names) == ([["cat"], ["dog"]], ["nose", "ear"])
    np.testing.assert_array_equal(dataset.points, [[[5, 6], [np.nan] * 2], [[np.nan] * 2] * 2])

    dogs = read_annotations(path, label="DOG")
    assert [boxes.shape for boxes in dogs.boxes + dogs.ignore] == [(0, 4), (1, 4), (0, 4), (0, 4)]
    assert dogs.points is None
    with pytest.raises(ValueError, match="no label 'cow'; it has cat, dog"):
        read_annotations(path, label="cow")


def test_voc(write, tmp_path):
    write("Annotations/a.xml", voc(r"C:\images\a.jpg"), ["JPEGImages/a.JPG"])
    write("Annotations/b.XML", voc("a.jpg", "<Difficult>true</Difficult>"), ["JPEGImages/b.png"])  # renamed
    write("Annotations/label3.xml", voc("c.jpg").encode("utf-16"), ["JPEGImages/c.jpg"])
    write("ImageSets/Main/cat_train.txt", "a  1\nb -1\n")
    dataset = read_annotations(tmp_path)
    assert [path.name for path in dataset.images] == ["a.JPG", "b.png", "c.jpg"]
    assert lists(dataset.boxes) == [[[1, 2, 30, 40.5]], [], [[1, 2, 30, 40.5]]]
    assert lists(dataset.ignore) == [[], [[1, 2, 30, 40.5]], []]
    assert (dataset.image_ids, dataset.category_ids, dataset.points) == (None, {}, None)
    write("Annotations/d.xml", "")
    with pytest.raises(ValueError, match=r"d\.xml: not valid XML"):
        read_annotations(tmp_path)


def test_imglab(write):
    text = """<dataset><images><image file='a.jpg'>
        <box top='1' left='2' width='30' height='40'>
          <label>face</label><part name='10' x='5' y='6'/><part name='2' x='3' y='4'/></box>
        <box top='0' left='0' width='9' height='8' ignore='1'/></image></images></dataset>"""
    dataset = read_annotations(write("set.xml", text, ["a.jpg"]), label="face")
    assert (lists(dataset.boxes), lists(dataset.ignore)) == ([[[2, 1, 32, 41]]], [[[0, 0, 9, 8]]])
    assert (dataset.point_names, dataset.points.tolist()) == (["2", "10"], [[[3, 4], [5, 6]]])


@pytest.mark.parametrize("layout", ["{kind}/{split}", "{split}/{kind}"])
def test_ultralytics(write, tmp_path, layout):
    def place(kind, split):
        return layout.format(kind=kind, split=split)

    write("data.yaml", "names: [no, dog]\n", [f"{place('images', 'train')}/empty.jpg"])
    write("README.roboflow.txt", "Exported today")
    for split, text in (("train", YOLO), ("val", "1 0.1 0.2 0.5 0.1 0.3 0.9")):
        write(f"{place('labels', split)}/1.v2.txt", text, [f"{place('images', split)}/1.v2.jpg"])
    for path in (tmp_path, tmp_path / "data.yaml"):
        with pytest.raises(ValueError, match="--split: train, val, or name one") as error:
            read_annotations(path)
        train, val = map(read_annotations, str(error.value).rpartition(": ")[2].split("; "))
        assert (lists(train.boxes), train.labels) == ([[YOLO_BOX], []], [["no"], []])
        assert (lists(val.boxes), val.labels) == ([[[20, 10, 100, 90]]], [["dog"]])
    listing = write("val.txt", f"./{place('images', 'val')}/1.v2.jpg\n")
    assert read_annotations(listing).labels == [["dog"]]


@pytest.mark.parametrize(
    "declared",
    [
        "path: /gone/set\ntrain: images/day1\nval: [images/day2]",
        "train: one.txt\nval: two.txt",
        "train: ../images/day1\nval: C:\\set\\images\\day2\ntest: ../test/images",
    ],
)
def test_splits_that_data_yaml_declares(write, tmp_path, declared):
    for day, listing in (("day1", "one.txt"), ("day2", "two.txt")):
        write(f"labels/{day}/a.txt", YOLO, [f"images/{day}/a.jpg"])
        write(listing, f"./images/{day}/a.jpg")
    for path in (write("data.yaml", f"names: [cat]\n{declared}"), tmp_path):
        with pytest.raises(ValueError, match=r"--split: train, val$"):
            read_annotations(path)
        dataset = read_annotations(path, split="Validation")
        assert (dataset.images, dataset.labels, dataset.split) == ([tmp_path / "images/day2/a.jpg"], [["cat"]], "val")
    for path in ("labels/day1", "images/day1", "one.txt"):
        assert read_annotations(tmp_path / path).labels == [["cat"]]


@pytest.mark.parametrize(
    "declared", ["train: images\nval: images\ntest:", "train: ../images\nval: ../valid/images", ""]
)
def test_one_set_of_images_needs_no_split(write, tmp_path, declared):
    for day in ("day1", "day2"):
        write(f"set/labels/{day}/a.txt", YOLO, [f"set/images/{day}/a.jpg"])
    for path in (write("set/data.yaml", f"names: [cat]\n{declared}"), tmp_path):
        assert read_annotations(path).labels == [["cat"], ["cat"]]


@pytest.mark.parametrize(("name", "root"), [("cats.yaml", "data/cats"), ("configs/cats.yaml", "../data/cats")])
def test_a_yaml_file_chooses_the_files(write, tmp_path, name, root):
    for kind in ("cats", "dogs"):
        write(f"data/{kind}/labels/a/{kind}.txt", YOLO, [f"data/{kind}/images/a/{kind}.jpg"])
    write("data/cats/labels/a/orphan.txt", YOLO, ["data/cats/images/b/empty.jpg"])
    dataset = read_annotations(write(name, f"path: {root}\ntrain: [images/a, images/b]\nnames: [cat]"))
    assert ([path.name for path in dataset.images], dataset.labels) == (["cats.jpg", "empty.jpg"], [["cat"], []])
    assert read_annotations(tmp_path / "data/dogs").labels == [["0"]]
    with pytest.raises(FileNotFoundError, match="train lists 'images/c'"):
        read_annotations(write(name, f"path: {root}\ntrain: [images/a, images/c]\nnames: [cat]"))
    with pytest.raises(FileNotFoundError, match="none of its splits exists"):
        read_annotations(write(name, "train: gone\nnames: [cat]"))


def test_class_names_reach_their_own_labels_only(write, tmp_path):
    write("data.yaml", "train: train/images\nnames: [cat]")
    for top in ("train", "test", "dogs"):
        write(f"{top}/labels/a.txt", YOLO, [f"{top}/images/a.jpg"])
    for path, label in [("train", "cat"), ("train/images", "cat"), ("test/labels", "cat"), ("dogs", "0")]:
        assert read_annotations(tmp_path / path).labels == [[label]]


def test_a_declared_split_finds_labels_in_any_letter_case(write):
    write("Labels/img.TXT", YOLO, ["Images/IMG.JPG"])
    assert read_annotations(write("data.yaml", "train: Images\nnames: [cat]")).labels == [["cat"]]


def test_nc_alone_numbers_the_classes(write):
    write("a.txt", "1 .5 .5 .5 .25", ["a.jpg"])
    assert read_annotations(write("data.yaml", "nc: 2")).labels == [["1"]]
    with pytest.raises(ValueError, match="class 1 is not among the 1"):
        read_annotations(write("data.yaml", "nc: 1"))


@pytest.mark.parametrize("extra", [".9", ".9 0", ".9 1", ".9 7", ".45 .4 2 .55 .4 2", ".45 .4 1 .55 .4 0"])
def test_scores_track_ids_and_keypoints_are_no_polygon(write, extra):
    with pytest.raises(ValueError, match=r"line 1: .*scores and track ids.*kpt_shape"):
        read_annotations(write("a.txt", f"0 .5 .5 .2 .4 {extra}", ["a.jpg"]))


@pytest.mark.parametrize("polygon", [".4 .3 .6 .3 .6 .7 .4 .7", ".5 .3 .6 .7 .4 .7", ".5 .3 .6 .5 .5 .7 .4 .5"])
def test_polygons_need_no_yaml(write, polygon):
    assert lists(read_annotations(write("a.txt", f"0 {polygon}", ["a.jpg"])).boxes) == [[[80, 30, 120, 70]]]


def yolo_lines(rows):
    return "\n".join("0 " + " ".join(f"{value:.6f}" for value in np.ravel(row)) for row in rows)


def test_keypoints_of_large_objects_are_no_polygon(write):
    """Their (width, height), taken for a vertex, lies among the keypoints; and some keypoints are outside the box."""
    keypoints = np.random.default_rng(0).uniform(0.18, 0.82, (20, 24))
    lines = yolo_lines([0.5, 0.5, 0.6, 0.6, *row] for row in keypoints)
    with pytest.raises(ValueError, match="kpt_shape"):
        read_annotations(write("a.txt", lines, ["a.jpg"]))


@pytest.mark.parametrize("confidences", [[], [0.9]])
def test_undeclared_eyes_are_refused(write, rng, confidences):
    centres = rng.uniform(0.2, 0.8, (20, 2))
    eyes = [[x, y, 0.2, 0.3, x - 0.05, y - 0.1, *confidences, x + 0.05, y - 0.1, *confidences] for x, y in centres]
    with pytest.raises(ValueError, match="kpt_shape"):
        read_annotations(write("a.txt", yolo_lines(eyes), ["a.jpg"]))


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize(
    "offsets", [[[0, 0.1]], [[0.25, -0.25], [0.1, 0.25]], [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]]
)
def test_undeclared_keypoints_that_make_an_outline_are_refused(write, rng, offsets, count):
    rows = [[centre, (0.2, 0.2), *(centre + 0.2 * np.array(offsets))] for centre in rng.uniform(0.3, 0.8, (count, 2))]
    for row in rows[1::10]:
        row[-1] = 0.99, 0.01  # a stray point
    with pytest.raises(ValueError, match=r"line 1: .*one length.*kpt_shape.*COCO"):
        read_annotations(write("a.txt", yolo_lines(rows), ["a.jpg"]))


@pytest.mark.parametrize("count", [1, 50])
@pytest.mark.parametrize("vertices", [6, 32])
def test_outlines_of_one_length_are_polygons(write, rng, vertices, count):
    ring = np.exp(2j * np.pi * np.arange(vertices) / vertices) * rng.uniform(0.08, 0.1, (count, vertices))
    outlines = rng.uniform(0.3, 0.6, (count, 2)).view(complex) + ring
    (boxes,) = read_annotations(write("a.txt", yolo_lines(outlines.view(float)), ["a.jpg"])).boxes
    np.testing.assert_allclose(boxes[:, 0], 200 * outlines.real.min(axis=1), atol=1e-3)


def test_roughly_drawn_oriented_boxes_are_polygons(write, rng):
    corners = rng.uniform(0.3, 0.5, (50, 1, 2)) + np.array([[0, 0], [0.2, 0], [0.2, 0.1], [0, 0.1]])
    corners += rng.normal(0, 0.01, corners.shape)
    (boxes,) = read_annotations(write("a.txt", yolo_lines(corners), ["a.jpg"])).boxes
    np.testing.assert_allclose(boxes[:, :2], corners.min(axis=1) * (200, 100), atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_lone_oriented_box_is_never_taken_for_keypoints(write, rng):
    write("a.txt", "", ["a.jpg"])
    for centre, turn in zip(rng.uniform(0.3, 0.7, (200, 2)).view(complex), rng.random(200), strict=True):
        corners = centre + np.exp(2j * np.pi * turn) * np.array([0.1 + 0.07j, -0.1 + 0.07j, -0.1 - 0.07j, 0.1 - 0.07j])
        (boxes,) = read_annotations(write("a.txt", yolo_lines([corners.view(float)]))).boxes
        np.testing.assert_allclose(boxes[0, :2], [200 * corners.real.min(), 100 * corners.imag.min()], atol=1e-3)


def test_lines_of_several_lengths_are_polygons(write):
    like_keypoints = "0 .5 .5 .2 .4 .45 .6\n0 .5 .5 .1 .4 .48 .6 .5 .6"
    dataset = read_annotations(write("a.txt", like_keypoints, ["a.jpg"]))
    assert lists(dataset.boxes) == [[[40, 40, 100, 60], [20, 40, 100, 60]]]


@pytest.mark.filterwarnings("error")
def test_oriented_boxes_are_polygons(write):
    rng = np.random.default_rng(0)
    centres = rng.uniform(0.15, 0.85, (500, 2)).view(complex)
    turns = np.exp(2j * np.pi * rng.random((500, 1)))
    corners = centres + turns * [0.1 + 0.04j, -0.1 + 0.04j, -0.1 - 0.04j, 0.1 - 0.04j]
    (boxes,) = read_annotations(write("a.txt", yolo_lines(corners.view(float)), ["a.jpg"])).boxes
    np.testing.assert_allclose(boxes[:, 0], 200 * corners.real.min(axis=1), atol=1e-3)


def test_splits_by_folder_list_and_file_name(write, tmp_path):
    for split in ("train", "valid"):
        write(f"voc/{split}/a.xml", voc(), [f"voc/{split}/a.jpg"])
        write(f"labelme/{split}/a.json", labelme(), [f"labelme/{split}/a.jpg"])
        write(f"coco/{split}/_annotations.json", coco(), [f"coco/{split}/a.jpg", f"coco/{split}/b.jpg"])
        write(f"csv/{split}.csv", f"{HEADER}\n{split}/a.jpg,1,2,3,4", [f"csv/{split}/a.jpg"])
        for root, listing in (("yolo", split), ("darknet", f"{split[0]}_list")):
            write(f"{root}/obj/{split}1.txt", YOLO, [f"{root}/obj/{split}1.jpg"])
            write(f"{root}/{listing}.txt", f"data/obj/{split}1.jpg")
    write("darknet/obj.names", "cat")
    write("darknet/obj.data", "train = data/t_list.txt\nvalid = data/v_list.txt\nnames = data/obj.names")
    for root in tmp_path.iterdir():
        with pytest.raises(ValueError, match="--split: train, valid"):
            read_annotations(root)
        with pytest.raises(ValueError, match=r"no split 'test'.*: train, valid$"):
            read_annotations(root, split="test")
        for split in ("train", "valid"):
            assert all(split in str(path.relative_to(root)) for path in read_annotations(root, split=split).images)


def test_voc_image_sets(write, tmp_path):
    for name, split in (("a 1", "train"), ("b", "hold_out")):
        write(f"Annotations/{name}.xml", voc(f"{name}.jpg"), [f"JPEGImages/{name}.jpg"])
        listing = write(f"ImageSets/Main/{split}.txt", f"{name}\r\n")
    write("ImageSets/Main/val.txt", "")
    class_list = write("ImageSets/Main/cat_hold_out.txt", "b  1\n")
    for path in (listing, class_list):
        assert read_annotations(path).images == [tmp_path / "JPEGImages/b.jpg"]
    for path in (tmp_path, tmp_path / "Annotations"):
        assert read_annotations(path, split="train").images == [tmp_path / "JPEGImages/a 1.jpg"]
        with pytest.raises(ValueError, match="--split: hold_out, train, or"):
            read_annotations(path)
    with pytest.raises(FileNotFoundError, match=r"line 1: it lists 'c'"):
        read_annotations(write("ImageSets/Main/test.txt", "c"))


def test_every_offered_path_can_be_read(write, tmp_path):
    write("a.txt", YOLO, ["a.jpg"])
    write("a.xml", voc())
    write("a.json", labelme(("rectangle", [[7, 7], [9, 9]])))
    write("set.csv", f"{HEADER}\na.jpg,3,3,5,5")
    with pytest.raises(ValueError, match="4 sets") as error:
        read_annotations(tmp_path)
    choices = str(error.value).split("name one: ")[1].split("; ")
    assert sorted(read_annotations(choice).boxes[0][0, 0] for choice in choices) == [1, 3, 7, 50]


def test_coco_without_annotations_or_categories(write, tmp_path):
    document = json.loads(coco({"category_id": 12}))
    dataset = read_annotations(write("s.json", json.dumps(document | {"categories": []}), ["a.jpg", "b.jpg"]))
    assert (dataset.labels, dataset.category_ids) == ([["12"], []], {"12": 12})
    write("s.json", json.dumps({"images": document["images"]}))
    assert read_annotations(tmp_path).labels == [[], []]


@pytest.mark.parametrize("parent", ["pets", "cat"])
def test_roboflows_parent_is_no_class(write, parent):
    categories = [{"id": 0, "name": parent, "supercategory": "none"}, {"id": 4, "name": "cat", "supercategory": parent}]
    text = json.dumps(json.loads(coco()) | {"categories": categories})
    assert read_annotations(write("s.json", text, ["a.jpg", "b.jpg"])).category_ids == {"cat": 4}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.json", coco({}, {"category_id": 9, "bbox": []})),
        ("a.xml", voc().replace("<object>", "<object><name>dog</name></object><object>")),
        ("s.csv", f"{HEADER},class\na.jpg,1,2,3,4,cat\na.jpg,1,2,?,4,dog"),
    ],
)
def test_a_bad_box_matters_only_if_its_class_is_kept(write, name, text):
    path = write(name, text, ["a.jpg", "b.jpg"])
    assert read_annotations(path, label="cat").labels[0] == ["cat"]
    with pytest.raises(ValueError, match=name):
        read_annotations(path)


def test_cvats_rotation(write):
    text = coco({"bbox": [60, 40, 80, 20], "attributes": {"rotation": 90.0}})
    np.testing.assert_allclose(
        read_annotations(write("s.json", text, ["a.jpg", "b.jpg"])).boxes[0], [[90, 10, 110, 90]]
    )
    rotation = "<attributes><attribute><name>rotation</name><value>270</value></attribute></attributes>"
    np.testing.assert_allclose(
        read_annotations(write("a.xml", voc(extra=rotation))).boxes[0], [[-3.75, 6.75, 34.75, 35.75]]
    )


def test_empty_and_repeated_boxes_give_one_warning(write):
    text = coco({}, {"bbox": [5, 5, 1, 0]}, {}, {"category_id": 9})
    with pytest.warns(UserWarning, match=r": 2; the first is .*annotations\[1\], in a\.jpg") as caught:
        dataset = read_annotations(write("s.json", text, ["a.jpg", "b.jpg"]))
    assert (dataset.labels[0], [each.filename for each in caught]) == (["cat", "dog"], [__file__])


def test_labelme(write, tmp_path):
    text = labelme(
        ("rectangle", [[120, 70], [80, 30]]),
        ("circle", [[50, 50], [53, 54]]),
        ("polygon", [[1, 2], [9, 2], [5, 8]]),
        ("polygon", [[21, 2], [29, 2], [25, 18]]),
        ("point", [[5, 5]]),  # of which of the group's three objects is unknown
    )
    write("notes/a.json", text.replace("a.jpg", "..\\\\shots\\\\b.jpg"), ["shots/b.jpg"])
    with pytest.warns(UserWarning, match=r"shapes\[4\]"):
        dataset = read_annotations(tmp_path)
    assert dataset.images[0].samefile(tmp_path / "shots/b.jpg")
    assert lists(dataset.boxes) == [[[80, 30, 120, 70], [45, 45, 55, 55], [1, 2, 29, 18]]]


def grouped(*shapes):
    keys = ("label", "shape_type", "group_id", "points")
    return json.dumps({"imagePath": "a.jpg", "shapes": [dict(zip(keys, shape, strict=True)) for shape in shapes]})


@pytest.mark.filterwarnings("error")
def test_labelme_points_are_the_landmarks_of_their_group(write):
    shapes = [
        ("tail", "point", 0, [[28.5, 9.5]]),
        ("fish", "rectangle", 0, [[10, 5], [30, 15]]),
        ("crab", "rectangle", 1, [[50, 5], [70, 15]]),
        ("eye", "point", 1, [[55.5, 7.5]]),
        ("eye", "point", 0, [[12.5, 8.5]]),
    ]
    dataset = read_annotations(path := write("a.json", grouped(*shapes), ["a.jpg"]))
    assert (dataset.labels, dataset.point_names) == ([["fish", "crab"]], ["eye", "tail"])
    np.testing.assert_array_equal(dataset.points, [[[12, 8], [28, 9]], [[55, 7], [np.nan] * 2]])
    write("a.json", grouped(*shapes, ("eye", "point", 1, [[60, 7]])))
    assert read_annotations(path, label="fish").points.tolist() == [[[12, 8], [28, 9]]]
    with pytest.raises(ValueError, match=r"shapes\[5\]: its group has two points named 'eye'"):
        read_annotations(path)


def test_a_labelme_mask_covers_both_its_corner_pixels(write):
    dataset = read_annotations(write("a.json", labelme(("mask", [[3, 4], [8, 4]])), ["a.jpg"]))
    assert lists(dataset.boxes) == [[[3, 4, 9, 5]]]


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "names: [cat]\ntrain: images/train\nnight: images/night\nnote: README.txt\nsave: runs\nroot: ."},
        {"data.yaml": "names: [cat]\npath: .\ntrain: train.txt\nnight: [night.txt]"},
        {"obj.data": "names = obj.names\ntrain = data/train.txt\nnight = data/night.txt\nbackup = runs/"},
        {"train.txt": "images/train/a.jpg", "night.txt": "images/night/a.jpg"},
        {},
    ],
)
def test_a_yolo_split_may_have_any_name(write, tmp_path, files):
    write("obj.names", "cat", ["runs/plot.jpg"])
    write("README.txt", "Two nights")
    for split in ("train", "night"):
        write(f"labels/{split}/a.txt", YOLO, [f"images/{split}/a.jpg"])
        if files:
            write(f"{split}.txt", f"data/images/{split}/a.jpg")
    for name, text in files.items():
        write(name, text)
    assert read_annotations(tmp_path, split="Night").images == [tmp_path / "images/night/a.jpg"]
    with pytest.raises(ValueError, match=r"no split 'day'.*: (train, night|night, train)$"):
        read_annotations(tmp_path, split="day")


@pytest.mark.parametrize("layout", ["{kind}/{split}", "{split}/{kind}"])
def test_split_chooses_among_folders_that_are_otherwise_read_together(write, tmp_path, layout):
    images = {split: layout.format(kind="images", split=split) + "/a.jpg" for split in ("day", "night")}
    for split, image in images.items():
        write(layout.format(kind="labels", split=split) + "/a.txt", YOLO, [image])
    night, both = read_annotations(tmp_path, split="Night"), read_annotations(tmp_path)
    assert (night.split, night.images) == ("night", [tmp_path / images["night"]])
    assert (both.split, both.images) == (None, [tmp_path / image for image in images.values()])
    with pytest.raises(ValueError, match=r"no split 'dusk'.*: day, night$"):
        read_annotations(tmp_path, split="dusk")


def test_a_folder_that_only_mentions_a_split_is_none(write, tmp_path):
    for folder in ("beakers", "test tubes"):
        write(f"{folder}/a.xml", voc(), [f"{folder}/a.jpg"])
    assert len(read_annotations(tmp_path)) == 2


def test_a_folder_of_unreadable_xml_says_why(write, tmp_path):
    for name in "ab":
        write(f"{name}.xml", '<?xml version="1.0" encoding="gb2312"?>' + voc(), [f"{name}.jpg"])
    with pytest.raises(ValueError, match=r"a\.xml.*as UTF-8"):
        read_annotations(tmp_path)


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("offset_x", "3"),
        ("owner_x,owner_y", "Ann,Bo"),
        ("note,note", "a,b"),
        ("id_x,id_x", "1,2"),
        ("note", '"a,b,c\nd,e,f"'),
        (",note", "a,b"),
    ],
)
def test_unknown_csv_columns_are_passed_over(write, columns, cells):
    dataset = read_annotations(
        write("s.csv", f"{HEADER},{columns}\na.jpg,1,2,3,4,{cells}\nb.jpg,,,,,{cells}", ["a.jpg", "b.jpg"])
    )
    assert (lists(dataset.boxes), dataset.points) == ([[[1, 2, 3, 4]], []], None)


@pytest.mark.parametrize("name", [" c.jpg", "# c.jpg", "=c.jpg"])
@pytest.mark.parametrize("box", [",,,", "1,2,3,4"])
def test_a_name_as_results_write_it_reads_back(write, tmp_path, name, box):
    path = write("s.csv", f"{HEADER}\n{escape_formula(name, './')},{box}\nc.jpg,5,6,7,8", [name, "c.jpg"])
    assert read_annotations(path).images == [tmp_path / name, tmp_path / "c.jpg"]


def test_a_class_padded_with_nul_is_its_name(write):
    assert read_annotations(write("s.json", coco({}).replace('"cat"', r'"cat\u0000"'), ["a.jpg", "b.jpg"])).labels[
        0
    ] == ["cat"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
def test_a_backslash_may_be_part_of_a_name(write, tmp_path):
    path = write("s.csv", f"{HEADER}\na\\b.jpg,1,2,3,4", ["a\\b.jpg", "b.jpg"])
    assert read_annotations(path).images == [tmp_path / "a\\b.jpg"]


def test_cvat(write, tmp_path):
    text = """<annotations><meta><project><labels><label><name>dog</name></label></labels></project></meta>
      <image name="a.jpg" subset="Train" width="200" height="100"><tag label="sunny"/>
        <box label="cat" xtl="60" ytl="40" xbr="140" ybr="60" rotation="90"/>
        <polygon label="cat" points="1,2;9.125,2;5,8"/>
        <ellipse label="cat" cx="50" cy="50" rx="5" ry="5" rotation="45"/>
        <mask label="cat" rle="0, 12" left="1" top="2" width="3" height="4"/>
        <box label="cat" xtl="0" ytl="0" xbr="7" ybr="7"><attribute name="difficult">true</attribute></box></image>
      <image name="a.jpg" subset="night"/></annotations>"""
    write("annotations.xml", text, ["images/Train/a.jpg", "images/night/a.jpg"])
    dataset = read_annotations(tmp_path, split="train")
    np.testing.assert_allclose(dataset.boxes[0], [[90, 10, 110, 90], [1, 2, 9.125, 8], [45, 45, 55, 55], [1, 2, 4, 6]])
    assert lists(dataset.ignore) == [[[0, 0, 7, 7]]]
    assert read_annotations(tmp_path, split="night", label="dog").images == [tmp_path / "images/night/a.jpg"]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", ["", "width='200' height='100'"])
def test_imglab_is_utf8_and_ignores_exif(write, tmp_path, orientation, size):
    pixels = np.zeros((100, 200), np.uint8)
    pixels[10:30, 20:70] = 100
    pixels[12, 25] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(tmp_path / "é.png", exif=exif)
    box = "<box top='10' left='20' width='50' height='20'><part name='p' x='25' y='12'/></box>"
    text = f"<?xml version='1.0' encoding='ISO-8859-1'?><dataset><image file='é.png' {size}>{box}</image></dataset>"
    dataset = read_annotations(write("set.xml", text))
    upright = read_image(dataset.images[0])
    rows, columns = np.nonzero(upright)
    assert lists(dataset.boxes) == [[[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]]
    assert dataset.points[0].tolist() == np.argwhere(upright.T == 255).tolist()


def test_csv_width_and_height_may_be_the_boxs(write):
    assert len(read_annotations(write("s.csv", f"{HEADER},width,height\na.jpg,10,20,40,60,30,40", ["a.jpg"]))) == 1


def sized_csv(width, height):
    return "a.csv", f"{HEADER},width,height\na.jpg,1,2,3,4,{width},{height}"


def sized_coco(width, height):
    return "a.json", coco({}, images=[{"id": 7, "file_name": "a.jpg", "width": width, "height": height}])


def sized_voc(width, height):
    return "a.xml", voc().replace("<object>", f"<size><width>{width}</width><height>{height}</height></size><object>")


@pytest.mark.parametrize("sized", [sized_coco, sized_voc, sized_csv])
def test_a_stated_size_must_be_the_images(write, tmp_path, sized):
    for size in [(200, 100), (200.0, "100"), (201, 99), (0, 0), (None, "")]:
        assert len(read_annotations(write(*sized(*size), ["a.jpg"]))) == 1
    with pytest.raises(ValueError, match=r"a\.(json|xml|csv).*400x200 pixels, but .*a\.jpg is 200x100.*resized"):
        read_annotations(write(*sized(400, 200)))
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (200, 100)).save(tmp_path / "a.jpg", exif=exif)
    with pytest.raises(ValueError, match=r"200x100 pixels, but .* is 100x200.*upright"):
        read_annotations(path := write(*sized(200, 100)))
    write("a.jpg", "damaged")
    assert len(read_annotations(path)) == 1


def test_darknet_with_images_beside_the_export(write, tmp_path):
    write("yolo/obj.names", "cat\n")
    write("yolo/train.txt", "data/obj_train_data/a.jpg\n")
    write("yolo/obj_train_data/a.txt", YOLO, ["images/a.jpg", "images/unlabelled.jpg"])
    for path in ("yolo", "yolo/train.txt", "yolo/obj.names"):
        dataset = read_annotations(tmp_path / path)
        assert (lists(dataset.boxes), dataset.labels) == ([[YOLO_BOX]], [["cat"]])


@pytest.mark.parametrize("missing", ["0 0 0", "-1 -1 2"])
def test_yolo_keypoints(write, missing):
    write("data.yaml", "kpt_shape: [2, 3]\nnames:\n  0: cat\n")
    dataset = read_annotations(write("a.txt", f"0 .5 .5 .5 .25 .5 .25 2 {missing}", ["a.jpg"]))
    np.testing.assert_array_equal(dataset.points, [[[99.5, 24.5], [np.nan] * 2]])


def test_yolo_fractions_are_of_the_upright_image(write, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (100, 200)).save(tmp_path / "a.jpg", exif=exif)
    write("classes.txt", "\ufeffbig dog\r\n\r\n")
    write("a.txt", "\ufeff\r\n0\t0,5 0,5 0,5 0,25\r\n")
    dataset = read_annotations(tmp_path)
    assert (lists(dataset.boxes), dataset.labels) == ([[YOLO_BOX]], [["big dog"]])


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        "\ufeff" + TABLE.replace("\nb", f"\n\ufeff{HEADER},class,nose_x,nose_y\nb"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , "),
        "sep=;\n" + TABLE.replace(",", ";").replace(".5", ",5").replace(".25", ",250"),
        TABLE.replace("20.5", '"20,5"'),
        "My cats, 2024\n\n" + TABLE.replace("\n", ",\n,,,\n\n"),
        TABLE.replace(f"{HEADER},class,nose_x", "File Name,X_MIN,YMin,xmax,ymax,Label,Nose X"),
        TABLE.replace("\nb", f"\n# more\n{HEADER},class,nose_x,nose_y\nb").replace(",,\n", ""),
    ],
)
def test_csv_as_people_save_it(write, text):
    dataset = read_annotations(write("set.CSV", text, ["a.jpg", "b.jpg"]))
    assert lists(dataset.boxes) == [[[10, 20.5, 30, 40]], [[1, 2, 3, 4]]]
    assert (dataset.labels, dataset.point_names) == ([["cat"], ["big dog"]], ["nose"])
    np.testing.assert_array_equal(dataset.points, [[[15.25, 25]], [[np.nan] * 2]])


def test_csv_gathers_rows_and_keeps_empty_images(write):
    text = f"{HEADER},p_x,p_y\na.jpg,1,1,5,5,1,1\nb.jpg,2,2,5,5,2,2\nc.jpg,,,,\n./A.JPG,3,3,5,5,3,3"
    dataset = read_annotations(write("set.csv", text, ["a.jpg", "b.jpg", "c.jpg"]))
    assert dataset.labels == [["object"] * 2, ["object"], []]
    assert dataset.points[:, 0, 0].tolist() == np.concatenate(dataset.boxes)[:, 0].tolist() == [1, 3, 2]


@pytest.mark.parametrize(
    ("name", "file", "images"),
    [
        (r"my images\café 1.jpg", "set/My Images/cafe\u0301 1.JPG", None),
        (r"C:\Users\me\shots\a.jpg", "set/shots/a.jpg", None),
        ("../other/a.jpg", "other/a.jpg", None),
        ("a", "images/a.png", None),
        ("a.jpg", "images/deep/down/a.jpg", None),
        ("a.jpg", "train/a.jpg", None),
        ("/gone/a.jpg", "elsewhere/a.jpg", "elsewhere"),
    ],
)
def test_images_are_found(write, tmp_path, monkeypatch, name, file, images):
    path = write("set/train.csv", f"{HEADER}\n{name},1,2,3,4", [file])
    monkeypatch.chdir(path.parent)
    for source in (path, path.name, "."):
        assert read_annotations(source, images and tmp_path / images).images[0].samefile(tmp_path / file)


def test_a_namesake_is_never_taken_for_the_image(write):
    path = write("set.csv", f"{HEADER}\na.jpg,1,2,3,4", ["images/x/a.jpg", "images/y/a.jpg"])
    with pytest.raises(ValueError, match="could be"):
        read_annotations(path)
    with pytest.raises(FileNotFoundError, match=r"line 2: the image 'z/a\.jpg'"):
        read_annotations(write("set.csv", f"{HEADER}\nz/a.jpg,1,2,3,4"))
    with pytest.raises(ValueError, match="both lead to"):
        read_annotations(write("set.csv", f"{HEADER}\nx/b.jpg,1,2,3,4\ny/b.jpg,1,2,3,4", ["b.jpg"]))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.csv", f"{HEADER}\n\na.jpg,4,2,3,4", r"line 3: the box .* in a\.jpg is inverted"),
        ("s.csv", f"{HEADER}\na.jpg,1,2,inf,4", "not finite"),
        ("s.csv", f"{HEADER}\na.jpg,1,2,3", "ymax is missing"),
        ("s.csv", f"{HEADER}\na.jpg,1,5,2,3,4", "more fields than the header"),
        ("s.csv", f'{HEADER}\na.jpg,1,2,"1,234",4', "decimals or thousands"),
        ("s.csv", f"{HEADER}\na.jpg,1,2,1.234,4".replace(",", ";"), "decimals or thousands"),
        ("s.csv", f"{HEADER}\na.jpg,.1,.2,.3,.4", "must be in pixels"),
        ("s.csv", f'{HEADER},class\na.jpg,1,2,3,4,"cat\nb.jpg,1,2,3,4,cat', "unclosed quote"),
        ("s.csv", f'{HEADER},note\na.jpg,1,2,3,4,"dark\nb.jpg,,,,,', "unclosed quote"),
        ("s.csv", f"{HEADER},\na.jpg,1,2,3,4,dark", "name every column"),
        ("s.csv", f"{HEADER},class\na.jpg,1,2,3,4,cat\nb.jpg,1,2,3,4,", "line 3: class is empty"),
        ("s.csv", f"{HEADER},xmin\n", "xmin twice"),
        ("s.csv", f"{HEADER},nose_x,nose_y\na.jpg,1,2,3,4,5,left", "nose_y must be a number"),
        ("a.txt", "imagesource:GoogleEarth\ngsd:0.15", "DOTA.*YOLO OBB"),
        ("a.txt", "10 10 50.0 10 50 40 10 40 small-vehicle 0", "DOTA.*YOLO OBB"),
        ("a.xml", voc().replace("bndbox", "robndbox"), "roLabelImg.*YOLO OBB"),
        ("s.csv", "filename,xmin,ymin,xmax\n", "has the column ymax;"),
        ("s.csv", HEADER, "lists no images"),
        ("s.csv", TABLE.encode("utf-16"), "save it as UTF-8"),
        ("s.json", "[]", "not COCO"),
        ("s.json", coco({"bbox": [1, 2, -3, 4]}), r"annotations\[0\]: .* inverted"),
        ("s.json", coco({"image_id": 8}), "does not define"),
        ("s.json", coco({"keypoints": [1, 2, 2]}), "for 2 points"),
        ("s.json", coco(images=[{"id": 1}, {"id": 1}]), "used twice"),
        ("s.xml", "<tagset/>", "root is <tagset>.*choose the COCO JSON export"),
        ("s.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("s.json", '{"_via_settings": {}}', "choose the COCO JSON export"),
        ("a.xml", '<?xml version="1.0" encoding="gb2312"?><annotation/>', "as UTF-8"),
        ("a.xml", voc(extra="<difficult>maybe</difficult>"), "object 1: difficult must be 0 or 1"),
        ("a.txt", "0 50 50 20 20", "line 1: .*fractions"),
        ("a.txt", "0 .5 .5 .2 .2 .9", "6 fields"),
        ("a.txt", "0.5 .5 .2 .2 1", "whole number"),
        ("classes.txt", "cat\n\ndog", "line 2: an empty line"),
        ("data.yaml", "", "is empty"),
        ("data.yaml", "train: images", "needs names or nc"),
        ("s.xlsx", "", "save it as"),
    ],
)
def test_refusals_name_the_file_and_the_cause(write, name, text, message):
    with pytest.raises(ValueError, match=message) as error:
        read_annotations(write(name, text, ["a.jpg", "b.jpg"]))
    assert name in str(error.value)


def test_a_folder_must_hold_one_export(write, tmp_path):
    with pytest.raises(ValueError, match="found no COCO"):
        read_annotations(tmp_path)
    write("train.json", coco())
    write("test.json", coco())
    with pytest.raises(ValueError, match=r"name one: .*test\.json.*train\.json"):
        read_annotations(tmp_path)


def test_folders_are_listed_once_however_many_images(write, tmp_path, monkeypatch):
    path = write("set/s.csv", "\n".join([HEADER, *(f"old/{n}.JPG,1,2,3,4" for n in range(2000))]))
    for n in range(2000):
        (path.parent / f"{n}.jpg").touch()
    listed = []
    listdir = os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    assert len(read_annotations(path)) == 2000
    assert len(listed) == len(set(listed)) < 10
