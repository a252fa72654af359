import itertools
import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
from support import run_python

import fastcf
from fastcf._runtime import single_threaded_blas, threads as _threads


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "1000 100000\n"}, 1),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu.max": "1 0"}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"own": "0::/a.slice/b\n", "a.slice/b/cpu.max": "200000 100000\n"}, 2),
        ({"own": "0::/a/b\n", "a/cpu.max": "300000 100000\n", "a/b/cpu.max": "500000 100000\n"}, 3),
        ({"own": "0::/a\n", "other/cpu.max": "100000 100000\n"}, 8),
        ({"own": "0::/not/mounted\n", "cpu.max": "400000 100000\n"}, 4),
        (
            {
                "own": "5:memory:/m\n4:cpu,cpuacct:/j\n",
                "cpu/j/cpu.cfs_quota_us": "1\n",
                "cpu/j/cpu.cfs_period_us": "1\n",
            },
            1,
        ),
    ],
)
def test_container_quotas(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name, text in files.items():
        path = tmp_path / ("proc/self/cgroup" if name == "own" else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert _threads.usable_cores(tmp_path) == cores


@pytest.mark.parametrize(("text", "count"), [("3", 3), (" 5 ", 5), ("", _threads.usable_cores())])
def test_the_environment_sets_the_default(monkeypatch, text, count):
    monkeypatch.setattr(_threads, "_count", None)
    monkeypatch.setenv("FASTCF_NUM_THREADS", text)
    assert fastcf.get_num_threads() == count


@pytest.mark.parametrize("value", [0, -1, 1.5, "many", True, 10**6])
def test_bad_counts_are_refused(monkeypatch, value):
    with pytest.raises(ValueError, match="n must"):
        fastcf.set_num_threads(value)
    monkeypatch.setattr(_threads, "_count", None)
    monkeypatch.setenv("FASTCF_NUM_THREADS", str(value))
    with pytest.raises(ValueError, match="FASTCF_NUM_THREADS"):
        fastcf.get_num_threads()


@pytest.mark.parametrize("count", [1, 3])
def test_all_work_is_done_once_and_in_order(set_threads, count):
    set_threads(count)
    spans = []
    _threads.run_ranges(lambda *span: spans.append(range(*span)), 10, math.inf)
    assert len(spans) == count
    assert sorted(itertools.chain(*spans)) == [*range(10)]
    nested = _threads.run_each(lambda n: list(_threads.stream(str, range(n))), [*range(9)], math.inf)
    assert nested == [[*map(str, range(n))] for n in range(9)]


def test_one_thread_means_the_callers(set_threads):
    set_threads(1)
    assert set(_threads.stream(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_a_stream_works_only_a_little_ahead(set_threads):
    set_threads(2)
    source = itertools.count()
    assert list(itertools.islice(_threads.stream(str, source), 3)) == ["0", "1", "2"]
    assert next(source) < 12


def test_errors_reach_the_caller(set_threads):
    set_threads(2)
    with pytest.raises(ZeroDivisionError):
        _threads.run_each(lambda n: 1 / n, [3, 2, 1, 0], math.inf)
    with pytest.raises(ZeroDivisionError):
        list(_threads.stream(lambda n: 1 / n, [3, 2, 1, 0]))


def test_work_goes_on_after_the_main_thread_ends():
    code = """
        import threading, numpy as np, fastcf
        fastcf.set_num_threads(2)
        image, fhog = np.zeros((800, 1600)), fastcf.fhog
        threading.Thread(target=lambda: (threading.main_thread().join(), print(fhog(image).shape))).start()
    """
    assert run_python(code) == "(31, 98, 198)"


def test_work_goes_on_if_no_thread_can_start(set_threads, monkeypatch):
    def refuse(thread):
        raise RuntimeError

    set_threads(1)
    set_threads(2)  # a new pool, with no threads yet
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        done = []
        _threads.run_ranges(lambda *span: done.append(span), 2, math.inf)
    assert list(_threads.stream(str, range(3))) == ["0", "1", "2"]  # a worker now meets the job left in the queue
    assert sorted(done) == [(0, 1), (1, 2)]


def blas_threads():
    return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}


def test_overlapping_limits_hold_on_any_thread_and_give_blas_its_threads_back():
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        before = blas_threads()
        first, second = single_threaded_blas(), single_threaded_blas()
        one.submit(first.__enter__).result()
        assert blas_threads() <= {1}
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert blas_threads() <= {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    "busy",
    [
        "fastcf.set_fft_planning(0.4); started.set(); fastcf.correlate(*np.ones((2, 480, 1260)), 'circular')",
        "started.set(); [numba.njit(lambda x: x.sum() + x.max())(np.ones(2)) for _ in range(2)]",
    ],
    ids=["planning", "compiling"],
)
def test_a_child_forked_while_another_thread_is_busy(busy):
    code = f"""
        import os, signal, threading, time, numba, numpy as np, pyfftw, fastcf
        solve, started = fastcf.solve_mccf, threading.Event()
        def work():
            {busy}
        threading.Thread(target=work).start()
        started.wait()
        time.sleep(0.1)
        if os.fork() == 0:
            signal.alarm(200)
            fastcf.set_fft_planning(0)
            print(solve(np.ones((1, 1, 2, 3)), np.ones((2, 3))).shape, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code) == "(1, 2, 3)"
