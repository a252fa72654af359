"""Each algorithm behind `correlate`, its modes and layouts, and `FilterBank`."""

import pickle

import naive
import numpy as np
import pytest
import scipy.signal
from support import TOLERANCE, assert_close, assert_threads_equal_serial, run_python, spoiled

import fastcf
from fastcf.correlation._algorithm import Sizes
from fastcf.correlation._direct import Direct, Windows
from fastcf.correlation._tiles import OverlapSave

# (N, K, H, W, R, m, n)
CASES = [
    (1, 1, 40, 37, 2, 6, 9),
    (1, 1, 1, 1, 1, 1, 1),
    (2, 2, 7, 5, 1, 7, 5),
    (2, 3, 1, 301, 2, 1, 9),
    (1, 3, 41, 197, 2, 5, 8),
    (9, 31, 19, 23, 1, 6, 3),
    (1, 2, 150, 9, 35, 16, 2),
]
ALGORITHMS = [Direct(), Windows(), OverlapSave((16, 12)), OverlapSave((17, 9)), OverlapSave((40, 64))]
every_mode = pytest.mark.parametrize("mode", ["valid", "same", "full", "circular"])


def run(algorithm, x, bank):
    m, n = bank.shape[2:]
    sizes = Sizes(len(x), *bank.shape, x.shape[2] - m + 1, x.shape[3] - n + 1, x.itemsize)
    out = np.empty((sizes.samples, sizes.filters, sizes.rows, sizes.columns), x.dtype)
    assert algorithm.run(sizes, x, algorithm.prepare(bank, x.dtype), out)
    return out


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=str)
def test_each_algorithm_equals_the_sum_whatever_the_channels_scales(simd, rng, algorithm, dtype):
    for samples, channels, height, width, filters, m, n in CASES:
        scales = np.resize([1e5, 1e-5, 1], channels)[:, None, None]
        x = (rng.normal(size=(samples, channels, height, width)) * scales).astype(dtype)
        bank = (rng.normal(size=(filters, channels, m, n)) / scales).astype(dtype)
        assert_close(run(algorithm, x, bank), [naive.correlate(each, bank) for each in x], TOLERANCE[dtype])


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=str)
def test_threads_split_any_algorithm(rng, set_threads, monkeypatch, algorithm):
    set_threads(3)
    monkeypatch.setattr("fastcf._runtime.jobs._WORTH_A_THREAD", 1)
    for samples in (1, 4):
        x, bank = rng.normal(size=(samples, 2, 50, 93)), rng.normal(size=(37, 2, 4, 5))
        assert_close(run(algorithm, x, bank), [naive.correlate(each, bank) for each in x])


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize("size", [(1, 1), (4, 7), (5, 2), (30, 41), (33, 50)])
def test_planes_equal_scipy(rng, mode, size):
    x = rng.normal(size=(33, 50) if mode == "valid" else (9, 44))
    h = rng.normal(size=size)
    assert_close(fastcf.correlate(x, h, mode), scipy.signal.correlate(x, h, mode, "direct"))


@every_mode
@pytest.mark.parametrize("seed", range(8))
def test_stacks_and_banks(mode, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(*rng.integers(1, 5, 2), *rng.integers(1, 70, 2)))
    h = rng.normal(size=(3, x.shape[1], *rng.integers(1, np.minimum(x.shape[2:], 30) + 1)))
    expected = np.array([naive.correlate(each, h, mode) for each in x])
    assert_close(fastcf.correlate(x, h, mode), expected)
    assert_close(fastcf.correlate(x, h[0], mode), expected[:, 0])
    for method in ("auto", "direct"):
        assert_close(fastcf.FilterBank(h, method).correlate(x, mode), expected)
        assert_close(fastcf.FilterBank(h, method).correlate(x[0], mode), expected[0])


@every_mode
@pytest.mark.parametrize("taps", [1, 6, 300])
def test_signals_in_either_orientation(rng, mode, taps):
    x, h = rng.normal(size=(3, 1000, 1)), rng.normal(size=(2, 3, taps, 1))
    expected = naive.correlate(x, h, mode)
    bank = fastcf.FilterBank(h)
    assert_close(bank.correlate(x, mode), expected)
    assert_close(bank.correlate(x.repeat(2, axis=2), mode), expected.repeat(2, axis=2))
    assert_close(fastcf.correlate(x.swapaxes(1, 2), h.swapaxes(2, 3), mode), expected.swapaxes(1, 2))


def test_a_bank_is_its_own_copy_and_serves_any_size_and_type(rng):
    h = rng.normal(size=(4, 3, 20, 17)).astype(np.float32)
    original = h.copy()
    bank = fastcf.FilterBank(h)
    h[:] = 0
    for size, dtype in [((20, 17), np.float32), ((90, 71), np.float64), ((90, 71), np.float32)] * 2:
        x = rng.normal(size=(3, *size)).astype(dtype)
        for each in (bank, pickle.loads(pickle.dumps(bank))):
            assert each.correlate(x).dtype == dtype
            assert_close(each.correlate(x), naive.correlate(x, original), TOLERANCE[dtype])
    assert repr(bank) == "FilterBank(float32[4, 3, 20, 17], method='auto')"


def test_a_bank_keeps_only_so_many_transforms(rng):
    bank = fastcf.FilterBank(rng.normal(size=(2, 8, 20, 20)))
    for side in range(20, 60):
        bank.correlate(np.ones((8, side, 24)), "circular")
    assert 0 < len(bank._kept) <= 16


def test_one_bank_serves_four_threads(rng):
    bank = fastcf.FilterBank(rng.normal(size=(5, 8, 12, 9)))
    assert_threads_equal_serial(bank.correlate, [rng.normal(size=(8, side, 61)) for side in (20, 35, 50, 90)])


def test_the_direct_method_needs_no_fftw():
    code = """
        import sys, numpy as np, fastcf
        fastcf.FilterBank(np.ones((40, 40)), "direct").correlate(np.ones((99, 99)))
        print({"pyfftw", "numba", "scipy"} & set(sys.modules))
    """
    assert run_python(code) == "set()"


@pytest.mark.parametrize(
    ("x", "h", "advice"),
    [
        ((9, 8), (1, 3, 3), r"x\[None\]"),
        ((1, 9, 8), (3, 3), r"h\[None\]"),
        ((9, 8, 3), (3, 4, 4), r"x\.transpose\(2, 0, 1\)"),
        ((9, 8, 3), (4, 4, 3), r"transpose\(2, 0, 1\)"),
        ((1, 9, 8), (5, 3, 3), r"h\[:, None\]"),
        ((3, 3), (9, 8), "swap them"),
        ((9,), (3,), r"\[None\]"),
    ],
)
def test_shape_errors_suggest_the_fix(x, h, advice):
    with pytest.raises(ValueError, match=advice):
        fastcf.correlate(np.ones(x), np.ones(h))


def test_bad_banks_are_refused():
    with pytest.raises(ValueError, match="h must be finite"):
        fastcf.FilterBank(spoiled(np.ones((3, 3))))
    with pytest.raises(ValueError, match="method"):
        fastcf.FilterBank(np.ones((3, 3)), "fft")
