from typing import Literal

import numpy as np
import pytest

from sfdl_dask import InputError
from sfdl_dask.validation import Count, Flag, Number, Share, Size, Table, checked


class Inner(Table):
    workers: Count = 1


class Outer(Table):
    parts: list[Inner]
    search: Literal["grid", "halving"] = "grid"


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (Count, np.int64(3), 3),
        (Number, 3, 3.0),
        (Number, np.float32(0.5), 0.5),
        (Flag, np.True_, True),
        (Size, "30X20", (30, 20)),
        (Size | None, [4, 5], (4, 5)),
    ],
)
def test_values_become_plain(kind, value, expected):
    assert repr(checked(kind, value, "x")) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        (Count, 0, "x must be at least 1; got 0."),
        (Count | None, True, "x must be a whole number; got True."),
        (Number, "3", "x must be a number; got '3'."),
        (Number, float("inf"), "x must be a finite number; got inf."),
        (Share, 95, "x must be at most 1; got 95."),
        (Flag, "no", "x must be true or false; got 'no'."),
        (Size, 30, "x must be a height and a width, such as 30x30; got 30."),
        (Outer, {}, "x.parts is missing."),
        (Outer, {"parts": [3]}, "x.parts must be a table; got 3."),
        (Outer, {"parts": [{"worker": 2}]}, "x.parts: Unknown key 'worker'. Did you mean"),
        (Outer, {"parts": [], "search": "halve"}, "Unknown x.search 'halve'. Did you mean"),
    ],
)
def test_a_refusal_names_the_value_and_the_rule(kind, value, message):
    with pytest.raises(InputError) as refusal:
        checked(kind, value, "x")
    assert str(refusal.value).startswith(message)
