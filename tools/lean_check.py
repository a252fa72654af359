"""Usage: lean_check.py train|detect FOLDER. `check_wheel.py` trains in a full install, and detects in a lean one.

Every kind of detector must give the same detections in both. The tests' folder must be on the path.
"""

import shutil
import sys
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import scenes
from PIL import Image

import fastcf

LEAN_PACKAGES = {"fastcf", "numpy", "pillow"}
OLD_FILES = Path(scenes.__file__).parent / "files"
SIZES = [(40, 30), (160, 120), (1280, 960)]  # algorithms are chosen by size


def trained_detectors() -> dict[str, fastcf.Detector]:
    images, boxes = scenes.flags(12)
    labels = [["tall" if y1 - y0 > 50 else "short" for _, y0, _, y1 in found] for found in boxes]
    refined = fastcf.Detector(refine=True).fit(images, boxes)
    assert refined.refiner_ is not None, "the second stage would go unchecked"
    return {
        "refined": refined,
        "linear": fastcf.Detector(refine=False).fit(images, boxes),
        "classes": fastcf.Detector(refine=True).fit(images, boxes, labels=labels),
        "rotations": fastcf.Detector(refine=True, rotations=4).fit(images, boxes),
        "linear rotations": fastcf.Detector(refine=False, rotations=4).fit(images, boxes),
        "few examples": fastcf.Detector().fit(images[:1], boxes[:1]),
        "published method": fastcf.Detector("mccf").fit(images, boxes),
    }


def outputs(model: Path) -> dict[str, np.ndarray]:
    """Every field of the detections in each image beside the model, and the score of one box."""
    detector = fastcf.load(model)
    found = {image.name: detector.detect(image, threshold=0) for image in model.parent.glob("*.jpg")}
    assert any(map(len, found.values())), f"{model.stem} finds nothing"
    fields = {f"{image} {field}": value for image, each in found.items() for field, value in vars(each).items()}
    return fields | {"score": detector.score(model.parent / "grey.jpg", [scenes.flag_box(20, 20, 50)])}


def train(folder: Path) -> None:
    (folder / "expected").mkdir(parents=True)
    scene = Image.fromarray(scenes.flags(1, seed=1)[0][0])
    for size in SIZES:
        scene.resize(size).save(folder / f"colour {size}.jpg")
    scene.convert("L").save(folder / "grey.jpg")
    scene.save(folder / "scene.tif")
    for old in OLD_FILES.glob("v*/detector*.npz"):
        shutil.copy(old, folder / f"{old.parent.name} {old.name}")
    for name, detector in trained_detectors().items():
        fastcf.save(detector, folder / f"{name}.npz")
    for model in folder.glob("*.npz"):
        np.savez(folder / "expected" / model.name, **outputs(model))


def detect(folder: Path) -> None:
    installed = {package.name.lower() for package in distributions()} - {"pip", "setuptools"}
    assert installed == LEAN_PACKAGES, f"the install is not lean: {installed}"
    models = sorted(folder.glob("*.npz"))
    assert models, f"no models in {folder}"
    for model in models:
        with np.load(folder / "expected" / model.name) as expected:
            np.testing.assert_equal(outputs(model), dict(expected), model.stem)
        print(f"lean install, {model.stem}: same detections")
    with np.testing.assert_raises_regex(ModuleNotFoundError, "pip install tifffile imagecodecs"):
        fastcf.read_image(folder / "scene.tif")


if __name__ == "__main__":
    {"train": train, "detect": detect}[sys.argv[1]](Path(sys.argv[2]))
