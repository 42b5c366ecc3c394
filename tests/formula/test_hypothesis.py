import pytest

from fitline.errors import FormulaError
from fitline.formula import parse_hypothesis

NAMES = ["Intercept", "a", "b", "a^2", "g[18-25, urban]", "I(a + b)", "a:b", "floor area", "2020"]


@pytest.mark.parametrize(
    ("text", "equations"),
    [
        ("a", [({"a": 1}, 0)]),
        ("a = b, a^2 == 3", [({"a": 1, "b": -1}, 0), ({"a^2": 1}, 3)]),
        ("a = b = 1", [({"a": 1, "b": -1}, 0), ({"b": 1}, 1)]),
        ("2*a + g[18-25, urban] = 1", [({"a": 2, "g[18-25, urban]": 1}, 1)]),
        ("-a/4 + 1e-3 = b*-2 - a", [({"a": 0.75, "b": 2}, -0.001)]),
        ("I(a + b)-a:b", [({"I(a + b)": 1, "a:b": -1}, 0)]),
        ("a**2 = intercept", [({"a^2": 1, "Intercept": -1}, 0)]),
        ("floor area + `floor area` + `2020` = 2020", [({"floor area": 2, "2020": 1}, 2020)]),
    ],
)
def test_restrictions(text, equations):
    restrictions, values = parse_hypothesis(text, NAMES)
    assert restrictions.tolist() == [[left.get(name, 0) for name in NAMES] for left, _ in equations]
    assert values.tolist() == [right for _, right in equations]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "was expected"),
        ("a = ", "was expected"),
        ("a * b = 0", "must be linear"),
        ("1 / a = 2", "must be linear"),
        ("a / 0", "divides by zero"),
        ("2 a = 1", "is missing"),
        ("a = a", "says nothing"),
        ("a = 1e999", "too large"),
        ("a = 0, 2*a = 1", "contradicts"),
        ("g[18-26, urban] = 0", r"nearest names are: `g\[18-25, urban\]`"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(FormulaError, match=message):
        parse_hypothesis(text, NAMES)
