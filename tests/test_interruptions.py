"""Ctrl-C at any line of the solvers leaves statistics as they were before the call, or as they are after it."""

import itertools
import pickle
import sys

import numpy as np
import pytest
from support import assert_close

import fastcf


def interrupted(call, after_lines):
    """Whether the call was cut short, by a KeyboardInterrupt before this line of those it runs in the solvers."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_globals.get("__name__", "").endswith(("_stats", "_statistics", "samples", "lag_sums")):
            return None
        # A `with` line runs again on the way out, at a point where Python never handles a signal.
        if event == "line" and next(lines) >= after_lines and frame.f_lineno not in seen.setdefault(frame, set()):
            raise KeyboardInterrupt
        seen.setdefault(frame, set()).add(frame.f_lineno if event == "line" else None)
        return trace

    seen = {}
    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


def assert_always_whole(make, call, read):
    finished = make()
    call(finished)
    outcomes = {stats.count: read(stats) for stats in (make(), finished)}
    for after_lines in itertools.count():
        stats = make()
        if not interrupted(lambda stats=stats: call(stats), after_lines):
            break
        assert_close(read(stats), outcomes[stats.count])
    assert after_lines > 3


X = np.random.default_rng(0).normal(size=(300, 3, 6, 7))


@pytest.mark.parametrize(
    "call",
    [
        lambda stats: stats.update(X[0], X[1, 0]),
        lambda stats: stats.update(X, X[:, 0]),
        lambda stats: stats.decay(0.5),
        lambda stats: stats.solve(),
        pickle.dumps,
    ],
    ids=["one", "batch", "decay", "solve", "pickle"],
)
@pytest.mark.parametrize("earlier", [2, 300])
def test_spectral_statistics(call, earlier):
    def make():
        return fastcf.SpectralStats().update(X[:earlier], X[:earlier, 1]).update(X[5], X[6, 0])

    assert_always_whole(make, call, lambda stats: stats.solve())


@pytest.mark.parametrize(
    "call",
    [lambda stats: stats.update(X[2]), lambda stats: stats.covariance(), pickle.dumps],
    ids=["update", "read", "pickle"],
)
def test_stationary_statistics(monkeypatch, call):
    monkeypatch.setattr("fastcf.solvers.stationary.stationary_stats._MOST_WAITING_PIECES", 2)

    def make():
        return fastcf.StationaryStats((3, 2)).update(X[0]).update(np.tile(X[1], 9))

    assert_always_whole(make, call, lambda stats: stats.covariance())
