import pickle
import re

import naive
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg
import threadpoolctl
from numpy.testing import assert_array_equal
from support import (
    DTYPES,
    SHAPES,
    TOLERANCE,
    assert_channels_close,
    assert_close,
    assert_layout_is_irrelevant,
    assert_threads_equal_serial,
    image_channels,
    random_covariance,
    spoiled,
)

import fastcf

WINDOW = (4, 5)
TIGHT = {"rtol": 1e-12, "maxiter": 2000}
every_method = pytest.mark.parametrize("method", ["pcg", "cg", "cholesky"])
iterative_methods = pytest.mark.parametrize("method", ["pcg", "cg"])


def dense_solve(g, b, reg):
    return naive.solve(naive.toeplitz_matrix(g, b.shape[-2:]), b, reg)


def white(variances, shape=WINDOW):
    """The covariance of independent cells and channels."""
    m, n = shape
    return np.pad(np.diag(variances)[:, :, None, None], ((0, 0), (0, 0), (m - 1, m - 1), (n - 1, n - 1)))


@pytest.fixture
def g(rng):
    return random_covariance(rng, 3, *WINDOW)


@pytest.fixture
def c(g):
    return naive.toeplitz_to_circulant(g, WINDOW)


@pytest.fixture
def b(rng):
    return rng.normal(size=(3, *WINDOW))


@pytest.fixture(scope="module")
def face_problem():
    """Float32 background covariance, and the centred channels of a face."""
    stats = fastcf.StationaryStats((8, 6))
    for channels in image_channels():
        stats.update(channels)
    face = image_channels()[0][:, 10:18, 24:30] - stats.mean[:, None, None]
    return stats.covariance(), face.astype(np.float32)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sides", [(), (1,), (3,)])
def test_circulant_equals_a_dense_solve(rng, shape, sides):
    g, b = random_covariance(rng, *shape), rng.normal(size=(*sides, *shape))
    c = fastcf.toeplitz_to_circulant(g, shape[1:])
    assert_close(c, naive.toeplitz_to_circulant(g, shape[1:]))
    assert_close(fastcf.solve_circulant(c, b, reg=0.1), naive.solve(naive.circulant_matrix(c), b, 0.1))


def test_the_circulant_is_the_nearest_one(rng, g):
    nearest = naive.circulant_matrix(fastcf.toeplitz_to_circulant(g, WINDOW))
    any_circulant = naive.circulant_matrix(rng.normal(size=(3, 3, *WINDOW)))
    assert np.vdot(naive.toeplitz_matrix(g, WINDOW) - nearest, any_circulant) == pytest.approx(0, abs=1e-9)


@every_method
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sides", [(), (3,)])
def test_toeplitz_equals_a_dense_solve(rng, method, shape, sides):
    g, b = random_covariance(rng, *shape), rng.normal(size=(*sides, *shape))
    result = fastcf.solve_toeplitz(g, b, reg=0.1, method=method, **TIGHT)
    assert result.converged
    assert_close(result.x, dense_solve(g, b, 0.1))


@every_method
@pytest.mark.parametrize("window", [(1, 1), (2, 5), (4, 1), (3, 2)])
def test_one_covariance_serves_smaller_windows(rng, g, method, window):
    b = rng.normal(size=(3, *window))
    assert_close(fastcf.toeplitz_to_circulant(g, window), naive.toeplitz_to_circulant(g, window))
    assert_close(fastcf.solve_toeplitz(g, b, reg=0, method=method, **TIGHT).x, dense_solve(g, b, 0))


@every_method
@pytest.mark.parametrize(("first", "second", "result"), DTYPES)
def test_toeplitz_keeps_precision(g, b, method, first, second, result):
    g, b = np.round(1000 * g).astype(first), b.astype(second)
    x = fastcf.solve_toeplitz(g, b, reg=100, method=method).x
    assert x.dtype == result
    assert_close(x, dense_solve(g, b, 100), 1e-3)


@pytest.mark.parametrize(("first", "second", "result"), DTYPES)
def test_circulant_keeps_precision(g, c, b, first, second, result):
    c, b = np.round(1000 * c).astype(first), b.astype(second)
    x = fastcf.solve_circulant(c, b, reg=100)
    assert x.dtype == result
    assert_close(x, naive.solve(naive.circulant_matrix(c), b, 100), TOLERANCE[result])
    assert fastcf.toeplitz_to_circulant(g.astype(second), WINDOW).dtype == second


@every_method
def test_float32_toeplitz_on_real_channels(face_problem, method):
    g, b = face_problem
    expected = fastcf.solve_toeplitz(g.astype(float), b, **TIGHT).x
    x = fastcf.solve_toeplitz(g, b, method=method).x
    assert x.dtype == np.float32
    assert_close(x, expected, 1e-3)


def test_float32_circulant_on_real_channels(face_problem):
    g, b = face_problem
    c = fastcf.toeplitz_to_circulant(g, b.shape[1:])
    assert_close(fastcf.solve_circulant(c, b, reg=0.01), fastcf.solve_circulant(c.astype(float), b, reg=0.01), 1e-3)


def test_the_preconditioner_saves_iterations(face_problem):
    pcg, cg = (fastcf.solve_toeplitz(*face_problem, method=method).iterations for method in ("pcg", "cg"))
    assert 2 * pcg < cg


@iterative_methods
def test_each_right_hand_side_meets_the_tolerance(rng, g, method):
    b = rng.normal(size=(3, 3, *WINDOW)) * np.reshape([1e-6, 1, 1e6], (3, 1, 1, 1))
    result = fastcf.solve_toeplitz(g, b, reg=0, method=method, rtol=1e-4)
    flat_x, flat_b = result.x.reshape(3, -1), b.reshape(3, -1)
    errors = np.linalg.norm(flat_x @ naive.toeplitz_matrix(g, WINDOW) - flat_b, axis=1)
    assert isinstance(result.iterations, int)
    assert len(result.residuals) == result.iterations
    assert result.residuals[-1] <= 1e-4 < result.residuals[-2]
    assert result.residuals[-1] == pytest.approx((errors / np.linalg.norm(flat_b, axis=1)).max(), rel=1e-3)


@iterative_methods
def test_running_out_of_iterations_warns(g, b, method):
    with pytest.warns(fastcf.ConvergenceWarning):
        result = fastcf.solve_toeplitz(g, b, method=method, maxiter=2)
    assert (result.converged, result.iterations) == (False, 2)
    assert np.isfinite(result.x).all()


@iterative_methods
def test_a_starting_point_is_used(g, b, method):
    exact = dense_solve(g, b, 0.01)
    assert fastcf.solve_toeplitz(g, b, method=method, x0=exact).iterations == 0
    assert_close(fastcf.solve_toeplitz(g, b, method=method, x0=b, **TIGHT).x, exact)


@every_method
def test_zero_gives_zero_even_beside_other_sides(g, b, method):
    result = fastcf.solve_toeplitz(g, 0 * b, method=method)
    assert result.converged
    assert_array_equal(result.x, 0 * b)
    sides = np.array([0 * b, b])
    assert_close(fastcf.solve_toeplitz(g, sides, method=method, **TIGHT).x, dense_solve(g, sides, 0.01))


@every_method
@pytest.mark.parametrize("variances", [[1.0, -3.0, 1.0], [0.0, 0.0, 0.0]])
def test_toeplitz_that_is_not_positive_definite(b, method, variances):
    with pytest.raises(np.linalg.LinAlgError, match="reg"):
        fastcf.solve_toeplitz(white(variances), b, reg=0, method=method)
    x = fastcf.solve_toeplitz(white(variances), b, reg=4, method=method, **TIGHT).x
    assert_close(x, b / np.add(variances, 4)[:, None, None])


def test_negative_curvature_behind_a_definite_preconditioner():
    g, b = np.reshape([1.2, 0, 1, 0, 1.2], (1, 1, 1, 5)), np.reshape([1.0, 0, -1], (1, 1, 3))
    assert np.linalg.eigvalsh(naive.circulant_matrix(naive.toeplitz_to_circulant(g, (1, 3)))).min() > 0
    with pytest.raises(np.linalg.LinAlgError, match="reg"):
        fastcf.solve_toeplitz(g, b, reg=0)


def test_a_singular_circulant(b):
    with pytest.raises(np.linalg.LinAlgError, match="reg"):
        fastcf.solve_circulant(np.zeros((3, 3, *WINDOW)), b, reg=0)


@pytest.mark.parametrize("seed", range(10))
def test_the_operator_is_its_matrix_and_its_own_adjoint(seed):
    rng = np.random.default_rng(seed)
    channels, m, n = rng.integers(1, 8, 3).tolist()
    g, low_rank = random_covariance(rng, channels, m + 1, n), rng.normal(size=(seed + 1, channels * m * n))
    operator = fastcf.ToeplitzOperator(g, (m, n), reg=0.3, low_rank=low_rank)
    matrix = naive.toeplitz_matrix(g, (m, n)) + low_rank.T @ low_rank + 0.3 * np.eye(channels * m * n)
    u, v = vectors = rng.normal(size=(2, len(matrix)))
    assert_close(operator.toarray(), matrix)
    assert_close(operator @ u, matrix @ u)
    assert_close(operator @ vectors.T, matrix @ vectors.T)
    for each in (operator, operator.preconditioner):
        assert v @ each.matvec(u) == pytest.approx(each.rmatvec(v) @ u)
        assert v @ each.matvec(u) == pytest.approx(each.matvec(v) @ u)
        assert u @ each.matvec(u) > 0


def test_the_preconditioner_inverts_the_circulant(g, c, b):
    preconditioner = fastcf.ToeplitzOperator(g, WINDOW, reg=0.1).preconditioner
    assert_close(preconditioner @ b.ravel(), naive.solve(naive.circulant_matrix(c), b, 0.1).ravel())


@every_method
@pytest.mark.parametrize("shape", [(3, *WINDOW), (60,)])
def test_solving_with_a_low_rank_term(rng, g, b, method, shape):
    rows, b = rng.normal(size=(4, 60)), b.reshape(shape)
    operator = fastcf.ToeplitzOperator(g, WINDOW, reg=0.1, low_rank=rows.reshape(4, *shape))
    expected = naive.solve(naive.toeplitz_matrix(g, WINDOW) + rows.T @ rows, b, 0.1)
    assert_close(operator.solve(b, method=method, **TIGHT).x, expected)


@pytest.mark.parametrize("preconditioned", [False, True])
def test_scipy_accepts_the_operator(g, b, preconditioned):
    operator = fastcf.ToeplitzOperator(g, WINDOW, reg=0.1)
    inverse = operator.preconditioner if preconditioned else None
    x, status = scipy.sparse.linalg.cg(operator, b.ravel(), M=inverse, **TIGHT)
    assert status == 0
    assert_close(x, dense_solve(g, b, 0.1).ravel())


def test_a_used_operator_can_be_pickled(g, b):
    operator = fastcf.ToeplitzOperator(g, WINDOW, reg=0.1, low_rank=b[None])
    expected = operator.solve(b).x
    assert_close(pickle.loads(pickle.dumps(operator)).solve(b).x, expected)


def test_threads_equal_serial(rng, g, c):
    operator, sides = fastcf.ToeplitzOperator(g, WINDOW, reg=0.1), rng.normal(size=(4, 3, *WINDOW))
    assert_threads_equal_serial(lambda b: operator.solve(b).x, sides)
    assert_threads_equal_serial(lambda b: operator @ b.ravel(), sides)
    assert_threads_equal_serial(lambda b: fastcf.solve_circulant(c, b), sides)


@every_method
def test_toeplitz_layout_is_irrelevant(g, b, tmp_path, method):
    def solve(g, b, low_rank, x0):
        return fastcf.ToeplitzOperator(g, WINDOW, 0.1, low_rank).solve(b, method=method, x0=x0, **TIGHT).x

    assert_layout_is_irrelevant(solve, [g, b, np.array([b, b**2]), b / 2], tmp_path)


def test_circulant_layout_is_irrelevant(g, c, b, tmp_path):
    assert_layout_is_irrelevant(lambda g: fastcf.toeplitz_to_circulant(g, WINDOW), [g], tmp_path)
    assert_layout_is_irrelevant(fastcf.solve_circulant, [c, b], tmp_path)


G, B = white([1.0, 2.0]), np.ones((2, *WINDOW))
C = naive.toeplitz_to_circulant(G, WINDOW)
GOOD_ARGUMENTS = {
    "solve_toeplitz": {"g": G, "b": B},
    "solve_circulant": {"c": C, "b": B},
    "toeplitz_to_circulant": {"g": G, "shape": WINDOW},
    "ToeplitzOperator": {"g": G, "shape": WINDOW},
}


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        ("solve_toeplitz", "g", G[0]),
        ("solve_toeplitz", "g", G[:, :1]),
        ("solve_toeplitz", "g", np.ones((2, 2, 8, 10))),
        ("solve_toeplitz", "g", spoiled(G)),
        pytest.param("solve_toeplitz", "g", spoiled(G, 0.5), id="asymmetric"),
        ("solve_toeplitz", "b", B[0]),
        ("solve_toeplitz", "b", B[:1]),
        ("solve_toeplitz", "b", spoiled(B, np.inf)),
        ("solve_toeplitz", "x0", B[:, :2]),
        ("solve_toeplitz", "x0", spoiled(B)),
        ("solve_toeplitz", "reg", -0.5),
        ("solve_toeplitz", "rtol", -1),
        ("solve_toeplitz", "maxiter", -1),
        ("solve_toeplitz", "method", "lu"),
        ("solve_circulant", "c", C[:, :1]),
        ("solve_circulant", "c", spoiled(C)),
        ("solve_circulant", "b", B[..., :4]),
        ("solve_circulant", "b", spoiled(B)),
        ("solve_circulant", "reg", np.nan),
        ("toeplitz_to_circulant", "g", spoiled(G)),
        ("toeplitz_to_circulant", "shape", (5, 4)),
        ("ToeplitzOperator", "shape", (4, 6)),
        ("ToeplitzOperator", "shape", (0, 5)),
        ("ToeplitzOperator", "low_rank", np.ones((3, 39))),
        ("ToeplitzOperator", "low_rank", spoiled(B[None])),
    ],
)
def test_bad_arguments_are_named(function, name, value):
    with pytest.raises(ValueError, match=rf"\b{name}\b") as caught:
        getattr(fastcf, function)(**{**GOOD_ARGUMENTS[function], name: value})
    assert not isinstance(caught.value, np.linalg.LinAlgError)


@pytest.mark.parametrize("function", ["solve_toeplitz", "solve_circulant"])
def test_complex_sides_are_refused(function):
    with pytest.raises(TypeError, match=r"\bb\b"):
        getattr(fastcf, function)(**{**GOOD_ARGUMENTS[function], "b": 1j * B})


def test_large_dense_solves_keep_blas_to_one_thread(rng, monkeypatch):
    factor, threads = scipy.linalg.cho_factor, []

    def spy(*arguments, **options):
        threads.extend(
            library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"
        )
        return factor(*arguments, **options)

    monkeypatch.setattr("fastcf.solvers._dense._LEAST_THREADED_SIZE", 0)
    monkeypatch.setattr("fastcf.solvers._dense._MOST_THREADED_SIZE", 10)
    monkeypatch.setattr(scipy.linalg, "cho_factor", spy)
    fastcf.solve_toeplitz(random_covariance(rng, 2, 3, 4), rng.normal(size=(2, 3, 4)), method="cholesky")
    assert set(threads) == {1}


@pytest.mark.parametrize(("dtype", "faint"), [(np.float32, 1e-7), (np.float32, 0), (np.float64, 1e-170)])
def test_a_faint_side_is_solved_as_well_as_alone(rng, dtype, faint):
    g, b = random_covariance(rng, 1, 5, 4).astype(dtype), rng.normal(size=(2, 1, 5, 4)).astype(dtype)
    c, operator = fastcf.toeplitz_to_circulant(g, (5, 4)), fastcf.ToeplitzOperator(g, (5, 4))
    for linear_map in (
        lambda b: fastcf.solve_circulant(c, b),
        lambda b: fastcf.solve_toeplitz(g, b).x,
        lambda b: operator.matmat(b.reshape(2, -1).T).T,
    ):
        assert_close(linear_map(b * dtype([1, faint])[:, None, None, None])[1], linear_map(b)[1] * dtype(faint), 1e-4)


@pytest.mark.parametrize("method", ["pcg", "cholesky"])
@pytest.mark.parametrize("ratio", [1e3, 1e6, 1e10])
@pytest.mark.parametrize("reg", [0, 0.01])
def test_faint_channels_are_solved_too(rng, method, ratio, reg):
    scales = np.array([ratio**0.5, ratio**-0.5, 1, ratio**-0.5])
    g = (random_covariance(rng, 4, 6, 5) * np.outer(scales, scales)[:, :, None, None]).astype(np.float32)
    b = (rng.normal(size=(4, 6, 5)) * scales[:, None, None]).astype(np.float32)
    result = fastcf.solve_toeplitz(g, b, reg, method)
    assert result.converged
    assert_channels_close(result.x, dense_solve(g, b, reg), 5e-4)
    c = fastcf.toeplitz_to_circulant(g, (6, 5))
    assert_channels_close(fastcf.solve_circulant(c, b, reg), naive.solve(naive.circulant_matrix(c), b, reg), 1e-4)


def test_a_channel_may_have_no_right_hand_side(g, b):
    b[1] = 0
    result = fastcf.solve_toeplitz(g.astype(np.float32), b.astype(np.float32))
    assert result.converged
    assert_close(result.x, dense_solve(g, b, 0.01), 1e-3)


def test_asymmetry_in_a_faint_channel_is_noticed(g, b):
    g[2] *= 1e-3
    g[:, 2] *= 1e-3
    g[2, 2, 0, 0] += g[2, 2].max()
    with pytest.raises(ValueError, match="symmetric"):
        fastcf.solve_toeplitz(g, b)


def test_cholesky_says_when_rounding_spoils_it(rng):
    g = 1e4 * random_covariance(rng, 1, *WINDOW) * np.outer([1, 0.5], [1, 0.5])[:, :, None, None]
    b = rng.normal(size=(2, *WINDOW)).astype(np.float32)
    with pytest.warns(fastcf.ConvergenceWarning, match="float32 can do no better"):
        assert not fastcf.solve_toeplitz(g.astype(np.float32), b, 0.1, "cholesky").converged
    assert fastcf.solve_toeplitz(g, b, 0.1, "cholesky").converged


def test_the_operator_copies_its_arrays(g, b):
    u = b[None].copy()
    operator = fastcf.ToeplitzOperator(g, WINDOW, 0.1, u)
    expected = fastcf.ToeplitzOperator(g, WINDOW, 0.1, u, copy=False).toarray()
    g[:] = u[:] = 0
    assert_close(operator @ b.ravel(), expected @ b.ravel())


def test_a_result_prints_in_one_line(g, b):
    pattern = r"SolveResult\(x=float64\[3, 4, 5\], iterations=\d+, residual=\S+, converged=True\)"
    assert re.fullmatch(pattern, repr(fastcf.solve_toeplitz(g, b)))


def test_many_right_hand_sides_get_a_dense_factor_which_the_operator_keeps(rng, monkeypatch):
    g, b = random_covariance(rng, 8, 4, 5), rng.normal(size=(300, 8, 4, 5))
    operator = fastcf.ToeplitzOperator(g, (4, 5), 0.01)
    expected = naive.solve(operator.toarray(), b, 0)
    assert operator.solve(b[0]).iterations > 0
    result = operator.solve(b)
    assert result.converged and result.iterations == 0
    assert_close(result.x, expected)
    monkeypatch.setattr("fastcf.solvers.stationary.toeplitz_system.ToeplitzSystem.toarray", None)
    assert_close(operator.solve(b[0], "cholesky").x, expected[0])


def test_the_operator_multiplies_complex_vectors(rng):
    operator = fastcf.ToeplitzOperator(random_covariance(rng, 2, 3, 4), (3, 4), 0.5)
    vectors = rng.normal(size=(24, 3)) + 1j * rng.normal(size=(24, 3))
    assert_close(operator @ vectors, operator.toarray() @ vectors)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["distinct", "repeated", "nearly repeated", "blank and faint", "several blocks"])
def test_a_block_shares_its_directions(rng, set_threads, dtype, kind):
    set_threads(2)
    stats = fastcf.StationaryStats((12, 9))
    for channels in image_channels():
        stats.update(channels.astype(dtype))
    g, b = stats.covariance(), rng.normal(size=(70 if kind == "several blocks" else 20, 31, 12, 9)).astype(dtype)
    if "repeated" in kind:
        b[10:] = b[:10] + (1e-4 * b[10:] if "nearly" in kind else 0)
    if kind == "blank and faint":
        b[3], b[4] = 0, 1e-20 * b[4]
    result, alone = (fastcf.solve_toeplitz(g, b, method=method) for method in ("auto", "pcg"))
    assert result.converged and result.iterations == len(result.residuals)
    assert 0 < result.iterations < alone.iterations
    residuals = (
        naive.toeplitz_matrix(g, (12, 9)) @ result.x.reshape(len(b), -1).T + (0.01 * result.x - b).reshape(len(b), -1).T
    )
    rtol = 1e-5 if dtype is np.float32 else 1e-6
    assert (
        np.linalg.norm(residuals, axis=0) <= 1.1 * rtol * np.linalg.norm(b.reshape(len(b), -1).astype(float), axis=1)
    ).all()
    with pytest.warns(fastcf.ConvergenceWarning):
        assert fastcf.solve_toeplitz(g, b, maxiter=3).iterations == 3
