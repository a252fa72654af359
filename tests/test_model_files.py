import contextlib
import copy
import errno
import functools
import json
import os
import pickle
import re
import threading
import tracemalloc
from pathlib import Path

import naive
import numpy as np
import pytest
import scenes
from scenes import corners, edges, flags
from support import assert_close, run_python

import fastcf
from fastcf import (
    Detector,
    LandmarkLocalizer,
    PatchClassifier,
    SpectralStats,
    StationaryStats,
    load,
    save,
    serialization,
)

FILES = Path(__file__).parent / "files" / "v1"
NAMES = sorted(path.stem for path in FILES.glob("*.npz"))
EXPECTED = json.loads((FILES / "expected.json").read_text())
IMAGE = fastcf.read_image(FILES / "photo.png")
BOX = (20, 12, 50, 52)
MODELS = ["detector", "landmarks", "patches"]


def output(obj):
    if isinstance(obj, Detector):
        found = obj.detect(IMAGE, 0, max_detections=3)
        return np.column_stack([found.boxes, found.scores])
    if isinstance(obj, LandmarkLocalizer):
        found = obj.predict(IMAGE, BOX)
        return np.column_stack([found.points, found.scores])
    if isinstance(obj, PatchClassifier):
        return obj.decision_function([IMAGE[4:60:2, 14:58:2], IMAGE[-28:, -22:]]) - obj.threshold_
    return obj.solve(0.1) if isinstance(obj, SpectralStats) else obj.covariance() + obj.mean[:, None, None]


@functools.cache
def trained():
    """One of each kind, with no setting at its default."""
    images, boxes = flags(6)
    rng = np.random.default_rng(0)
    detector = Detector("circulant", shape=np.array([9, 7]), mirror=False, reg=np.float32(0.5), cell_size=6, seed=3)
    localizer = LandmarkLocalizer("paper", size=np.int16(24), span=1.4, sigma=1, reg=0.2, point_names=["é", "b", "c"])
    classifier = PatchClassifier(orientations=4, cell_size=2, block_size=4, sigma=np.float32(2), reg=0.1, seed=1)
    return {
        "detector": detector.fit(images, boxes),
        "landmarks": localizer.fit(images, corners(boxes), boxes),
        "patches": classifier.fit(*scenes.patches(20)),
        "spectral": SpectralStats().update(rng.random((3, 2, 5, 4)), rng.random((3, 2, 5, 4))).decay(0.7),
        "stationary": StationaryStats((3, 2), {"name": "x", "blur": (1, 2.5)}).update(rng.random((2, 9, 7))),
    }


def parts(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def written(path, header, arrays):
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modèle 1.npz"


@pytest.mark.parametrize("name", [*MODELS, "spectral", "stationary"])
def test_round_trips(path, name):
    original = trained()[name]
    save(original, path)
    for restored in (load(path), pickle.loads(pickle.dumps(original))):
        np.testing.assert_array_equal(output(restored), output(original))
        np.testing.assert_equal(restored.__getstate__(), original.__getstate__())


@pytest.mark.parametrize(
    "obj", [Detector(seed=2), LandmarkLocalizer(), PatchClassifier(), SpectralStats(), StationaryStats((2, 3))]
)
def test_untrained_objects_round_trip(tmp_path, obj):
    save(obj, tmp_path / "no suffix")
    assert load(tmp_path / "no suffix").__getstate__() == obj.__getstate__()


def test_a_new_process_gives_the_same_output_without_numba(tmp_path):
    for name in MODELS:
        save(trained()[name], tmp_path / name)
    code = """
        import sys, fastcf, test_model_files as tests
        print([tests.output(fastcf.load(path)).tolist() for path in sys.argv[1:]])
    """
    printed = run_python(code, *(tmp_path / name for name in MODELS), cwd=Path(__file__).parent)
    assert printed == str([output(trained()[name]).tolist() for name in MODELS])


def test_inference_never_imports_numba():
    code = """
        import sys, fastcf, numpy as np
        fastcf.load("detector.npz").detect("photo.png")
        fastcf.load("landmarks-mosse.npz").predict("photo.png")
        fastcf.load("patches.npz").predict(np.ones((1, 28, 22)))
        fastcf.correlate(np.ones((2, 64, 64)), np.ones((2, 64, 64)), "circular")
        print("numba" in sys.modules)
    """
    assert (
        run_python(code, cwd=FILES, env=os.environ | {"PYTHONPATH": str(Path(fastcf.__file__).parents[1])}) == "False"
    )


def test_an_extractor_is_stored_by_name(path):
    detector = Detector(features=edges, cell_size=4).fit(*flags(6))
    save(detector, path)
    np.testing.assert_array_equal(output(load(path, features=edges)), output(detector))
    for wrong in (None, np.sqrt):
        with pytest.raises(ValueError, match="needs the extractor 'edges'"):
            load(path, features=wrong)
    save(Detector(features=fastcf.fhog), path)
    assert load(path).features == load(path, features=fastcf.fhog).features == "fhog"
    with pytest.raises(ValueError, match="without features"):
        load(path, features=edges)


def test_what_would_not_come_back_is_not_saved(path):
    changed = copy.copy(trained()["landmarks"])
    changed.method = "mosse"
    unfaithful = [StationaryStats((2, 2), features) for features in ({"blur": [1]}, {1: 2}, {"array": "x"})]
    for obj in (changed, np.ones(3), type("Detector", (Detector,), {})(), *unfaithful):
        with pytest.raises((TypeError, ValueError), match="must"):
            save(obj, path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("name", NAMES)
def test_version_1_files_give_their_outputs(name, path, simd):
    assert sorted(EXPECTED) == NAMES
    header, arrays = parts(FILES / f"{name}.npz")
    swapped = {key: array.astype(array.dtype.newbyteorder(), order="F") for key, array in arrays.items()}
    for file in (FILES / f"{name}.npz", written(path, header, swapped)):
        np.testing.assert_allclose(output(load(file)), EXPECTED[name], rtol=5e-3, atol=1e-4)


@pytest.mark.parametrize("file", sorted(FILES.with_name("v2").glob("*.npz")), ids=lambda file: file.stem)
def test_version_2_files_give_their_outputs(file, simd):
    expected = json.loads(file.with_name("expected.json").read_text())
    np.testing.assert_allclose(output(load(file)), expected[file.stem], rtol=5e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["landmarks-mosse", "landmarks-asef"])
def test_version_1_sums_carry_on(name):
    old = load(FILES / f"{name}.npz")
    unchanged = copy.copy(old).partial_fit([IMAGE], np.full((1, 3, 2), np.nan), [BOX])
    assert_close(unchanged.filters_, old.filters_, 1e-4)
    assert (copy.copy(old).partial_fit([IMAGE], corners(BOX), [BOX]).counts_ == old.counts_ + 1).all()
    with pytest.raises(ValueError, match="without its sums"):
        load(FILES / "landmarks-mccf.npz").partial_fit([IMAGE], corners(BOX), [BOX])


def fields(state):
    return {*state, *state.get("settings", ()), *state.get("learned", ())}


def test_the_fields_change_only_with_a_migration(path):
    migrated = {}
    for name in NAMES:
        header, _ = parts(FILES / f"{name}.npz")
        for version in range(1, serialization.FORMAT_VERSION):
            serialization.MIGRATIONS[version](header["kind"], header["state"])
        migrated[header["kind"]] = fields(header["state"])
    page = set(re.findall(r"`(\w+)`", "".join(map(Path.read_text, Path(__file__).parents[1].glob("docs/*.md")))))
    for obj in trained().values():
        save(obj, path)
        header, _ = parts(path)
        assert header["version"] == serialization.FORMAT_VERSION
        assert fields(header["state"]) == migrated[header["kind"]] <= page


def test_a_migration_gives_a_new_setting_its_old_behaviour(path, monkeypatch):
    class Later(Detector):
        def __init__(self, method="mined", *, shape=None, mirror=True, reg=None, features="fhog", cell_size=None,
                     seed=0, refine=False, partial=False, rotations=1, zoom=True):  # fmt: skip
            vars(self).update({name: value for name, value in locals().items() if name != "self"})

    def add_zoom(kind, state):
        state["settings"]["zoom"] = False

    save(trained()["detector"], path)
    expected = {file: output(load(file)) for file in (FILES / "detector.npz", path)}
    monkeypatch.setattr(fastcf, "Detector", Later)
    monkeypatch.setitem(serialization.MIGRATIONS, serialization.FORMAT_VERSION, add_zoom)
    monkeypatch.setattr(serialization, "FORMAT_VERSION", serialization.FORMAT_VERSION + 1)
    for file, detections in expected.items():
        assert load(file).zoom is False
        np.testing.assert_array_equal(output(load(file)), detections)


@pytest.mark.parametrize("fitted", [False, True])
def test_a_version_1_extractor_is_known_by_name_alone(path, fitted):
    header, arrays = parts(FILES / "detector.npz")
    header["state"]["settings"]["features"] = {"extractor": "own fhog"}
    if not fitted:
        header["state"]["learned"] = {}

    def fhog(image):
        return fastcf.fhog(image, 5)

    old = load(written(path, header, arrays), features=fhog)
    assert (old.fingerprint_, old.features) == (None, fhog)
    if fitted:
        np.testing.assert_allclose(output(old)[0], EXPECTED["detector"][0], atol=0.5)


def assert_refused_unread(path, header, arrays):
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez_compressed(path, **{"header": text} | arrays)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"damaged|not a fastcf file"):
            load(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**21


@pytest.mark.parametrize("name", NAMES)
def test_an_array_of_the_wrong_shape_or_type_is_never_inflated(path, name):
    header, arrays = parts(FILES / f"{name}.npz")
    for key, array in arrays.items():
        longer = np.zeros((2**22 // array[0].nbytes + 1, *array.shape[1:]), array.dtype)
        wider = np.zeros(array.shape, f"S{2**22 // array.size + 1}")
        for other in (longer, wider):
            assert_refused_unread(path, header, arrays | {key: other})


def test_an_array_where_none_belongs_is_never_inflated(path):
    extra = {"extra": np.zeros(2**24 + 1, np.uint8)}
    header, arrays = parts(FILES / "detector.npz")
    assert_refused_unread(path, header, arrays | {"header": extra["extra"]})
    header["state"]["settings"]["seed"] = {"array": "extra"}
    assert_refused_unread(path, header, arrays | extra)


@pytest.mark.parametrize("shape", [(5, 4), (18, 7)])  # plans reorder 18 rows, and files must not show it
def test_spectral_sums_are_as_documented(rng, shape):
    x, y = rng.normal(size=(2, 4, 3, *shape))
    spectra, targets = (np.fft.fft2(each)[:, :, : shape[0] // 2 + 1] for each in (x, y[:, :2]))
    planes = [spectra[:, i] * spectra[:, j].conj() for i, j in zip(*np.tril_indices(3), strict=True)]
    planes += [targets[:, r] * spectra[:, k].conj() for r, k in naive.cells(2, 3)]
    assert_close(SpectralStats().update(x, y[:, :2]).__getstate__()["sums"], np.sum(planes, axis=1))


def test_lag_sums_are_as_documented(rng):
    x = rng.random((2, 6, 7))
    state = StationaryStats((3, 2)).update(x).__getstate__()
    z = np.concatenate([x - state["shift"][:, None, None], np.ones((1, 6, 7))])
    padded = np.pad(z, ((0, 0), (2, 2), (1, 1)))
    lags = [naive.correlate(padded[[i]], z[[j]]) for i, j in zip(*np.tril_indices(3), strict=True)]
    assert_close(state["lags"], lags)
    assert_close(state["pairs"], lags[-1])


def test_bad_files_say_what_they_are(path):
    whole = (FILES / "detector.npz").read_bytes()
    header, arrays = parts(FILES / "detector.npz")
    lacking = copy.deepcopy(header)
    del lacking["state"]["settings"]["mirror"]
    for write, words in [
        *((functools.partial(path.write_bytes, whole[:size]), "truncated") for size in (0, 3, 500, -1)),
        (lambda: path.write_bytes(pickle.dumps(Detector())), "not a fastcf file"),
        (lambda: np.savez(path, weights=np.ones(3)), "not a fastcf file"),
        (lambda: written(path, {"format": "other"}, {}), "not a fastcf file"),
        (lambda: written(path, {"format": "fastcf", "version": serialization.FORMAT_VERSION + 1}, {}), "newer"),
        (lambda: written(path, header | {"kind": "Tracker"}, arrays), "newer"),
        (lambda: written(path, header | {"version": 0}, arrays), "damaged"),
        (lambda: written(path, lacking, arrays), "lack mirror"),
    ]:
        write()
        with pytest.raises(ValueError, match=f"{path.name}.*{words}"):
            load(path)


def test_nothing_is_unpickled(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    header, arrays = parts(FILES / "detector.npz")
    with pytest.raises(ValueError, match="damaged"):
        load(written(path, header, dict.fromkeys(arrays, np.array([Trap()]))))
    assert not (tmp_path / "sprung").exists()


def works_or_is_refused(path):
    """Whether the file loads. If it does, using it gives finite output or a ValueError."""
    try:
        obj = load(path)
    except ValueError as error:
        assert path.name in str(error)
        return False
    with contextlib.suppress(ValueError):
        assert np.isfinite(output(obj)).all()
    return True


@pytest.mark.parametrize("name", NAMES)
def test_mutated_bytes(rng, path, name):
    whole = np.fromfile(FILES / f"{name}.npz", np.uint8)
    loaded = []
    for _ in range(60):
        mutated = whole.copy()
        mutated[rng.integers(-400, 400, 2)] = rng.integers(256)  # the ends hold the structure
        mutated.tofile(path)
        loaded.append(works_or_is_refused(path))
    assert not all(loaded)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places(child)


@pytest.mark.parametrize("name", NAMES)
def test_mutated_fields(rng, path, name):
    header, arrays = parts(FILES / f"{name}.npz")
    values = [None, True, 0, -1, 2, 1e-300, 1e300, 10**400, np.nan, "mosse", [], [1, 1], {}, {"array": "header"}]
    loaded = []
    for node, key in list(places(header)):
        original = node[key]
        for index in rng.permutation(len(values))[:4]:
            node[key] = values[index]
            loaded.append(works_or_is_refused(written(path, header, arrays)))
        node[key] = original
    for key, array in arrays.items():
        for other in (array[:0], array[..., 1:], array[None], array.astype(str), array * 0, array * np.nan, -array):
            loaded.append(works_or_is_refused(written(path, header, arrays | {key: other})))
    assert any(loaded) and not all(loaded)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")], ids=repr)
@pytest.mark.parametrize("step", ["numpy.lib.format.write_array", "os.fsync"])
def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch, error, step):
    def fail(*arguments, **options):
        raise error

    path.write_bytes(b"earlier")
    monkeypatch.setattr(step, fail)
    with pytest.raises(type(error), match=path.name if isinstance(error, OSError) else None):
        save(Detector(), path)
    assert path.read_bytes() == b"earlier"
    assert list(path.parent.iterdir()) == [path]


def test_bad_destinations_are_named(tmp_path):
    for target in (tmp_path / "absent" / "model.npz", tmp_path):
        with pytest.raises(OSError, match=target.name):
            save(Detector(), target)


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
def test_links_modes_and_pipes_stay_what_they_are(path, tmp_path):
    link = tmp_path / "link"
    pipe = tmp_path / "pipe"
    path.touch(0o600)
    link.symlink_to(path)
    save(Detector(seed=1), link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, load(path).seed) == (True, 0o600, 1)
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: path.write_bytes(pipe.read_bytes()), daemon=True)
    reader.start()
    save(Detector(seed=2), pipe)
    reader.join(30)
    assert (pipe.is_fifo(), load(path).seed) == (True, 2)
