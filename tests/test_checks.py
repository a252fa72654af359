"""The checks of single values, which every call shares."""

from functools import partial

import numpy as np
import pytest

from fastcf._runtime import flag, number, one_of, plane_shape, whole_number


@pytest.mark.parametrize(
    ("check", "given", "expected"),
    [(number, 0.25, 0.25), (number, 3, 3.0), (whole_number, 3, 3), (flag, True, True), (flag, 0, False)],
)
def test_a_zero_dimensional_array_counts_as_its_value(check, given, expected):
    result = check("value", np.array(given))
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("check", "given", "error"),
    [
        (number, np.array(True), TypeError),
        (number, np.array(1j), TypeError),
        (number, np.array([1.0]), TypeError),
        (number, np.ma.masked_array(1.0, mask=True), TypeError),
        (number, np.array(np.nan), ValueError),
        (whole_number, np.array(2.0), TypeError),
        (whole_number, np.array(0), ValueError),
        (plane_shape, np.array(4), ValueError),
        (flag, np.array(2), TypeError),
        (flag, np.array([True]), TypeError),
    ],
)
def test_an_array_does_not_get_a_bad_value_through(check, given, error):
    with pytest.raises(error, match="value must be"):
        check("value", given)


@pytest.mark.parametrize("check", [number, whole_number, flag, plane_shape, partial(one_of, choices=["a"])])
@pytest.mark.parametrize(
    ("given", "ending"),
    [
        (np.ones((20, 30)), "got an array of shape (20, 30)"),
        (np.ones((20, 30)).tolist(), "..."),
        ("long" * 500, "..."),
        ([1, 2, 3], "got [1, 2, 3]"),
    ],
    ids=["array", "list", "string", "short"],
)
def test_only_a_short_value_is_printed_whole(check, given, ending):
    with pytest.raises((TypeError, ValueError)) as caught:
        check("value", given)
    assert str(caught.value).endswith(ending)
    assert len(str(caught.value)) < 150
