import math

import numpy as np
import pytest

FUNCTIONS = ["log", "log10", "log2", "log1p", "exp", "sqrt", "sin", "cos"]


def value(plan_of, arithmetic, **columns):
    response = plan_of(f"I({arithmetic}) ~ 1").response
    return response.evaluate(lambda name: np.atleast_1d(columns[name]))


@pytest.mark.parametrize(
    ("arithmetic", "expected"),
    [
        ("x + z * 2", 8),
        ("(x + z) * 2", 10),
        ("x - z - 1", -2),
        ("x - (z - 1)", 0),
        ("12 / x / z", 2),
        ("12 / (x / z)", 18),
        ("-x^2", -4),
        ("(-x)^2", 4),
        ("x^z^2", 512),
        ("(x^z)^2", 64),
        ("x**-1 * z", 1.5),
        ("z * -x - -1e1", 4),
        ("abs(x - z)", 1),
        *((f"{name}(z)", getattr(math, name)(3)) for name in FUNCTIONS),
    ],
)
def test_value_as_typed_and_as_respelled(arithmetic, expected, plan_of):
    respelled = plan_of(f"I({arithmetic}) ~ 1").response.text
    for spelling in (arithmetic, respelled):
        assert value(plan_of, spelling, x=2.0, z=3.0) == pytest.approx([expected], rel=1e-15)


def test_undefined_values_come_back_without_a_warning(plan_of):
    np.testing.assert_array_equal(value(plan_of, "log(x)", x=[0.0, -1.0, 1.0]), [-np.inf, np.nan, 0])
    np.testing.assert_array_equal(value(plan_of, "x + 1/0", x=1.0), [np.inf])


def test_a_power_keeps_missing_values_missing(plan_of):
    np.testing.assert_array_equal(
        value(plan_of, "x^z", x=[np.nan, 1, 2], z=[0, np.nan, 0]), [np.nan, np.nan, 1]
    )


def test_integers_are_widened_first(plan_of):
    assert value(plan_of, "x * x + 1", x=np.int32(100_000)) == [10_000_000_001]


def test_a_long_sum_needs_no_recursion(plan_of):
    assert value(plan_of, " + ".join(["x"] * 3000), x=1.0) == [3000]
