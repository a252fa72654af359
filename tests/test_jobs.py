"""Recording jobs, running them on the team of threads, and stopping them."""

import os
import signal
import sys
from typing import NamedTuple

import naive
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_close, assert_threads_equal_serial, run_python

import fastcf
from fastcf._runtime import jobs
from fastcf._runtime.jobs import GO_ON, REFUSE, STOP, Varying, compiled
from fastcf.solvers._kernels.compiler import kernel
from fastcf.solvers._kernels.vector import Array

LONG = 1e7  # nanoseconds, which gets a loop every thread
needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")


@kernel
def add(x: Array, amount: float) -> int:
    """Refuses a negative value, and stops at 100."""
    for i in range(len(x)):
        if x[i] < 0:
            return REFUSE
        x[i] += amount
    return STOP if len(x) and x[0] == 100 else GO_ON


@compiled
def add_in_pieces(job, x, amount, step):
    with job.shared(x, LONG, step) as piece, job.each(x[piece], 2) as pair:
        job.call(add, x[piece][pair], amount)


@compiled
def add_until_stopped(job, x, amount):
    with job.repeat():
        job.call(add, x, amount)
    job.call(add, x, 0.5)


@pytest.fixture
def interrupt_soon():
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.1)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_each_item_is_done_once(set_threads, threads):
    set_threads(threads)
    for length in [0, 1, 2, 5, 64, 1001] * 20:
        x = np.zeros(length + 1)
        assert add_in_pieces(Varying(x[:length]), 1.5, 5)
        assert x.tolist() == [1.5] * length + [0]


@pytest.mark.parametrize("place", [0, 500, 999])
def test_a_refusal_on_any_thread_reaches_the_caller(set_threads, place):
    set_threads(2)
    x = np.zeros(1000)
    x[place] = -1
    assert not add_in_pieces(x, 1.0, 3)
    assert add_in_pieces(np.zeros(1000), 1.0, 3)


def test_a_repeat_ends_when_told_and_the_job_goes_on():
    x = np.zeros(1)
    assert add_until_stopped(x, 4.0)
    assert x[0] == 100.5


def test_a_job_is_planned_once_for_each_layout():
    class Pair(NamedTuple):
        x: object
        amount: object

    planned = []

    @compiled
    def run(job, pair, label):
        planned.append(label)
        job.call(add, pair.x, pair.amount)

    for amount in (1.0, 2.0):
        for x, label in [(np.zeros(3), "a"), (np.zeros(3), "b"), (np.zeros(4), "b"), (np.zeros(4, "f"), "b")]:
            run(Pair(x, amount), label)
            assert_array_equal(x, amount)
    assert planned == ["a", "b", "b", "b"]
    for length in range(1, 9):
        run(Pair(Varying(np.zeros(length)), 1.0), "c")
    assert planned[4:] == ["c"]
    for label in [*range(2 * jobs._MOST_PLANS), 0]:
        run(Pair(np.zeros(1), 1.0), label)
    assert planned.count(0) == 2


@needs_timers
def test_ctrl_c_stops_a_job_that_would_never_end(interrupt_soon):
    add_until_stopped(np.zeros(1), 4.0)
    interrupt_soon()
    with pytest.raises(KeyboardInterrupt):
        add_until_stopped(np.zeros(1), 0.0)


@needs_timers
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_in_a_compiled_update_leaves_statistics_whole(rng, set_threads, interrupt_soon, threads):
    set_threads(threads)
    x, y = rng.normal(size=(40, 3, 128, 128)), rng.normal(size=(128, 128))
    stats = fastcf.SpectralStats().update(x, y)
    before = stats.solve()
    interrupt_soon()
    with pytest.raises(KeyboardInterrupt):
        stats.update(np.broadcast_to(x[0], (3_000_000, 3, 128, 128)), y)  # many minutes of work
    assert stats.count == 40
    assert_array_equal(stats.solve(), before)


@pytest.mark.parametrize("shape", [(3, 40, 9, 14), (400, 3, 20, 13), (25, 4, 96, 96)], ids=["few", "many", "large"])
def test_shared_solves_equal_those_on_one_thread_whoever_else_is_solving(rng, set_threads, shape):
    samples = [rng.normal(size=shape) for _ in range(4)]

    def solve(x):
        return fastcf.solve_mccf(x, x[:, 0], weights=np.arange(1, len(x) + 1))

    set_threads(1)
    expected = solve(samples[0])
    set_threads(2)
    assert_close(solve(samples[0]), expected)
    assert_threads_equal_serial(solve, samples)


@pytest.mark.parametrize("count", [2, 9], ids=["few", "many"])
def test_fields_of_records_have_strides_of_no_whole_number_of_items(rng, count):
    records = np.zeros(count, [("flag", "u1"), ("x", "f4", (4, 5, 12)), ("y", "f4", (3, 5, 12))])
    records["x"], records["y"] = rng.normal(size=records["x"].shape), rng.normal(size=records["y"].shape)
    x, y = records["x"], records["y"]
    assert_array_equal(fastcf.solve_mccf(x, y), fastcf.solve_mccf(x.copy(), y.copy()))
    assert_array_equal(fastcf.correlate(x, x[0], "circular"), fastcf.correlate(x.copy(), x[0].copy(), "circular"))


@pytest.mark.parametrize("seed", range(6))
def test_what_earlier_jobs_left_in_scratch_does_not_matter(simd, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(*rng.integers(1, 9, 2), *rng.integers(1, 40, 2)))
    spoil = compiled(lambda job: job.call(fill_with_nan, job.scratch((1 << 20,), np.int32)))
    spoil()
    h = fastcf.solve_mccf(x, x[:, 0])
    spoil()
    assert_close(fastcf.correlate(x[0], h, "circular"), naive.correlate(x[0], h[None], "circular")[0])
    spectra = np.fft.fft2(x).transpose(2, 3, 1, 0)
    a = spectra @ spectra.conj().swapaxes(2, 3) + 0.01 * np.eye(x.shape[1])
    solution = np.linalg.solve(a, spectra @ spectra[:, :, 0, :, None].conj())[..., 0]
    assert_close(h, np.fft.ifft2(solution.transpose(2, 0, 1)).real, 1e-7)


@kernel
def fill_with_nan(x: Array) -> None:
    for i in range(len(x)):
        x[i] = -1  # which is NaN in either precision


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_the_team_is_no_larger_than_the_cores_and_a_forked_child_gets_its_own():
    code = """
        import os, numpy as np, fastcf
        from fastcf._runtime.cores import usable_cores
        fastcf.set_num_threads(500)
        x = np.random.default_rng(0).random((900, 900))
        def threads_started():
            before = len(os.listdir("/proc/self/task"))
            return fastcf.correlate(x, x[:30, :30]), len(os.listdir("/proc/self/task")) - before
        import pyfftw
        expected, started = threads_started()
        if os.fork() == 0:
            result, again = threads_started()
            print(np.array_equal(result, expected), again == started < usable_cores(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code, env=os.environ | {"PYTHONWARNINGS": "ignore"}) == "True True"
