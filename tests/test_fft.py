import numpy as np
import pytest
from support import assert_close

import fastcf
from fastcf._runtime import fft as _fft


def assert_transforms(rng, shape):
    planes = rng.normal(size=(2, *shape)) + 1j * rng.normal(size=(2, *shape))
    with _fft.borrow_plan(2, shape, np.float64) as plan:
        plan.space[:, plan.space_rows, : shape[1]] = planes
        plan.forward()
        assert_close(plan.frequency[:, plan.frequency_rows, : shape[1]], np.fft.fft2(planes))
        plan.backward()
        assert_close(plan.space[:, plan.space_rows, : shape[1]], planes * np.prod(shape))


@pytest.mark.parametrize("shape", [(1, 1), (17, 6), (36, 18), (80, 7)])
def test_plans_equal_numpy(rng, shape):
    assert_transforms(rng, shape)


def test_plans_are_reused_but_never_shared():
    with _fft.borrow_plan(1, (5, 3), np.float32) as first, _fft.borrow_plan(1, (5, 3), np.float32) as second:
        assert first is not second
    with _fft.borrow_plan(1, (5, 3), np.float32) as third:
        assert third is first


@pytest.mark.parametrize(("batch", "count"), [(1, 300), (3000, 40)], ids=["many", "large"])
def test_the_cache_is_bounded(batch, count):
    for rows in range(1, count):
        with _fft.borrow_plan(batch, (rows, 8), np.float32):
            pass
    assert 0 < len(_fft._idle) <= _fft._MAX_PLANS
    assert sum(plan.nbytes for plan in _fft._idle) <= _fft._MAX_BYTES


def test_measured_plans_keep_the_data_and_give_wisdom(rng):
    before = fastcf.export_wisdom()
    fastcf.set_fft_planning(0.01)
    try:
        assert_transforms(rng, (22, 26))
        wisdom = fastcf.export_wisdom()
        assert len(wisdom) > len(before)
        fastcf.import_wisdom(wisdom)
        assert_transforms(rng, (22, 26))
    finally:
        fastcf.set_fft_planning(0)


def test_bad_planning_and_wisdom_are_refused():
    with pytest.raises(ValueError, match="seconds"):
        fastcf.set_fft_planning(-1)
    for text in ("", "a\fb\fc"):
        with pytest.raises(ValueError, match="wisdom"):
            fastcf.import_wisdom(text)
