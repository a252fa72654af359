import math
import pickle

import numpy as np
import pytest
from support import TOLERANCE, assert_close, assert_layout_is_irrelevant, assert_threads_equal_serial, spoiled

import fastcf

IDENTITIES = np.tile(np.eye(3), (5, 1, 1))


def random_values(rng, shape, dtype=np.complex128):
    values = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


def random_matrices(rng, count, size, dtype=np.complex128):
    factor = random_values(rng, (count, size, 2 * size + 2), dtype)
    return factor @ factor.conj().swapaxes(1, 2)


def dense_solve(a, b, reg=0.0):
    matrices = a + reg * np.eye(a.shape[1])
    return np.linalg.solve(matrices, b.reshape(*a.shape[:2], -1)).reshape(b.shape)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128, np.float32, np.float64])
def test_every_size_equals_a_dense_solve(rng, dtype):
    for size in range(1, 65):
        count = rng.integers(1, 20)
        a, b = random_matrices(rng, count, size, dtype), random_values(rng, (count, size), dtype)
        x = fastcf.solve_hermitian(a, b, reg=0.3)
        assert x.dtype == dtype
        assert_close(x, dense_solve(a, b, 0.3), TOLERANCE[x.real.dtype.type])


@pytest.mark.parametrize("count", [1, 7, 8, 16, 17, 1031])
@pytest.mark.parametrize("sides", [1, 2, 5, 9])
def test_batches_with_several_right_hand_sides(rng, count, sides):
    a, b = random_matrices(rng, count, 5), random_values(rng, (count, 5, sides))
    assert_close(fastcf.solve_hermitian(a, b), dense_solve(a, b))


def test_only_the_lower_triangle_is_read(rng):
    a, b = random_matrices(rng, 9, 4), random_values(rng, (9, 4))
    assert_close(fastcf.solve_hermitian(np.tril(a) + np.triu(np.full((4, 4), 99), 1), b), dense_solve(a, b))


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_scale_does_not_matter(rng, scale):
    a, b = random_matrices(rng, 9, 4, np.complex64), random_values(rng, (9, 4), np.complex64)
    assert_close(fastcf.solve_hermitian(a * scale, b), dense_solve(a, b) / scale, 1e-4)


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        (np.complex64, np.complex128, np.complex128),
        (np.float32, np.complex64, np.complex64),
        (np.complex64, np.float64, np.complex128),
        (np.float64, np.float32, np.float64),
        (np.int64, np.int64, np.float64),
    ],
)
def test_mixed_types(first, second, result):
    x = fastcf.solve_hermitian((4 * IDENTITIES).astype(first), np.ones((5, 3), second))
    assert x.dtype == result
    assert_close(x, np.full((5, 3), 0.25))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bad", [np.zeros((3, 3)), np.ones((3, 3)), np.diag([1, 1, -1])])
def test_one_matrix_that_is_not_positive_definite(dtype, bad):
    a, b = np.array([*[np.eye(3)] * 36, bad], dtype), np.ones((37, 3), dtype)
    with pytest.raises(np.linalg.LinAlgError, match="reg"):
        fastcf.solve_hermitian(a, b)
    assert_close(fastcf.solve_hermitian(a, b, reg=2), dense_solve(a, b, 2), TOLERANCE[dtype])


def test_layout_is_irrelevant(rng, tmp_path):
    arrays = [random_matrices(rng, 9, 4), random_values(rng, (9, 4, 2))]
    assert_layout_is_irrelevant(lambda a, b: fastcf.solve_hermitian(a, b, reg=0.1), arrays, tmp_path)


def test_threads_equal_serial(rng):
    a = random_matrices(rng, 500, 8)
    assert_threads_equal_serial(lambda b: fastcf.solve_hermitian(a, b), random_values(rng, (4, 500, 8)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("a", np.ones(3)),
        ("b", np.ones(3)),
        ("a", np.ones((5, 3, 4))),
        ("a", spoiled(IDENTITIES)),
        ("a", spoiled(IDENTITIES, np.inf)),
        ("b", np.ones((4, 3))),
        ("b", np.ones((5, 4))),
        ("b", np.ones((5, 3, 2, 2))),
        ("b", spoiled(np.ones((5, 3)))),
        ("reg", -0.1),
        ("reg", np.nan),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=rf"\b{name}\b") as caught:
        fastcf.solve_hermitian(**{"a": IDENTITIES, "b": np.ones((5, 3)), name: value})
    assert not isinstance(caught.value, np.linalg.LinAlgError)


@pytest.mark.parametrize("first", [np.complex64, np.complex128, np.float32])
@pytest.mark.parametrize(("count", "size"), [(1, 1), (17, 4), (700, 31)])
def test_factors_serve_many_solves(rng, first, count, size):
    a = random_matrices(rng, count, size, first)
    a = (a + a.conj().swapaxes(1, 2)) / 2  # exactly Hermitian
    original = a.copy()
    factors = fastcf.factor_hermitian(a, reg=0.3)
    a[:] = 0
    for sides, second in [((), np.complex64), ((3,), np.complex128), ((1,), np.float32)]:
        b = random_values(rng, (count, size, *sides), second)
        x = pickle.loads(pickle.dumps(factors)).solve(b) if sides else factors.solve(b)
        assert x.dtype == np.result_type(first, second)
        assert_close(x, dense_solve(original, b, 0.3), TOLERANCE[x.real.dtype.type])


def test_nearly_singular_factors_are_kept_in_double(rng):
    root = random_values(rng, (20, 6, 2), np.complex64)
    a, b = np.tril(root @ root.conj().swapaxes(1, 2)), random_values(rng, (20, 6), np.complex64)
    whole = a + np.tril(a, -1).conj().swapaxes(1, 2)
    whole.imag[:, range(6), range(6)] = 0
    assert_close(fastcf.factor_hermitian(a, 1e-4).solve(b), dense_solve(whole, b, 1e-4), 1e-5)


def test_bad_factors_and_sides_are_explained():
    with pytest.raises(np.linalg.LinAlgError, match="reg"):
        fastcf.factor_hermitian(-IDENTITIES)
    with pytest.raises(ValueError, match="a must be finite"):
        fastcf.factor_hermitian(spoiled(IDENTITIES))
    with pytest.raises(ValueError, match=r"b\.T"):
        fastcf.factor_hermitian(IDENTITIES).solve(np.ones((3, 5)))


@pytest.mark.parametrize("leading", [(), (1,), (3, 3), (2, 1, 9)])
@pytest.mark.parametrize("sides", [(), (1,), (3,)])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_any_leading_axes(rng, leading, sides, dtype):
    a = random_matrices(rng, math.prod(leading), 3, dtype).reshape(*leading, 3, 3)
    b = random_values(rng, (*leading, 3, *sides), dtype)
    expected = np.linalg.solve(a + 0.3 * np.eye(3), b.reshape(*leading, 3, -1)).reshape(b.shape)
    factors = fastcf.factor_hermitian(np.asfortranarray(a), 0.3)
    assert_close(fastcf.solve_hermitian(np.asfortranarray(a), b, 0.3), expected)
    assert_close(factors.solve(b), expected)
    assert f"({math.prod(leading)} systems of 3x3" in repr(factors)


@pytest.mark.parametrize("leading", [(), (2, 3)])
def test_a_hard_system_is_found_among_any_leading_axes(leading):
    a, b = np.tile(np.eye(2, dtype=np.float32), (*leading, 1, 1)), np.tile(np.float32([1, 2]), (*leading, 1))
    last = a[(-1,) * len(leading)]
    last[:] = 1
    expected = np.linalg.solve(a + 1e-6 * np.eye(2), b[..., None])[..., 0]
    for solve in (fastcf.solve_hermitian, lambda a, b, reg: fastcf.factor_hermitian(a, reg).solve(b)):
        assert_close(solve(a, b, 1e-6), expected, 1e-5)
        with pytest.raises(np.linalg.LinAlgError, match=f"1 of {math.prod(leading)} systems"):
            solve(a, b, 0)
        with pytest.raises(ValueError, match="a must be finite"):
            solve(a * np.nan, b, 1)


def test_leading_axes_in_another_order_are_explained():
    with pytest.raises(ValueError, match=r"a\.transpose\(2, 3, 0, 1\)"):
        fastcf.factor_hermitian(np.ones((3, 3, 4, 5)))
    with pytest.raises(ValueError, match=r"b must start with the shape \(2, 5, 3\)"):
        fastcf.solve_hermitian([IDENTITIES] * 2, np.ones((5, 2, 3)))


@pytest.mark.parametrize("leading", [(10**8,), (10**4, 10**4)])
def test_the_size_is_checked_before_anything_is_copied(leading):
    with pytest.raises(ValueError, match="the limit is 8 GiB"):
        fastcf.factor_hermitian(np.broadcast_to(np.eye(300, dtype=np.float32), (*leading, 300, 300)))
