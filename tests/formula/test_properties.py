from contextlib import contextmanager

from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.errors import FitlineError
from fitline.formula import parse, parse_hypothesis, quote

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

PIECES = [*"yxzg012.+-*/:^~(),=`'\" ", "**", "log(", "I(", "C(", "poly(", "base=", "flag", "1e400", "\x1b"]
PIECES += [
    *"<>!&|[]",
    "==",
    " and ",
    " not ",
    " in ",
    "ns(",
    "cut(",
    "month(",
    "offset(",
    "day",
    "pi",
    '"2020-01-01"',
]
any_text = st.text(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def combined(leaves, shapes):
    def extend(inner):
        return st.builds(str.format, st.sampled_from(shapes), inner, inner)

    return st.recursive(leaves, extend, max_leaves=6)


arithmetic = combined(
    st.sampled_from(["x", "z", "flag", "`floor area`", "2", "0.5"]),
    [
        "{} + {}",
        "{} - {}",
        "{} * {}",
        "{} / {}",
        "{}^{}",
        "({})",
        "-{}",
        "log({})",
        "I({})",
        "scale({})",
        "({} < {})",
        "(not {} == {} or g != 'a')",
    ],
)
atoms = st.sampled_from(
    [
        "x",
        "z",
        "g",
        "h",
        "flag",
        "day",
        "C(g)",
        "C(x, base=2)",
        "x^2",
        "poly(x, 2)",
        ".",
        "ns(x, 2)",
        "cut(z, 3)",
        "month(day)",
        "I(hour(day))",
        "C(year(day))",
        "offset(w)",
        "I(x > 0)^2",
    ]
)
terms = combined(
    atoms | arithmetic.map("I({})".format),
    ["{} + {}", "{} - {}", "{}:{}", "({}):({})", "{} * {}", "({})^2", "0 + {}"],
)


@contextmanager
def or_a_printable_refusal():
    try:
        yield
    except FitlineError as error:
        assert str(error).replace("\n", "").isprintable()


@seeded
@given(any_text, st.sampled_from(["", "y ~ "]))
def test_any_text_gives_a_plan_or_a_refusal(plan_of, text, start):
    with or_a_printable_refusal():
        plan_of(start + text)


@seeded
@given(any_text)
def test_any_text_gives_a_hypothesis_or_a_refusal(text):
    with or_a_printable_refusal():
        parse_hypothesis(text, ["Intercept", "x", "z", "x^2", "x:z", "log(x)", "1", ""])


@seeded
@given(terms)
def test_a_plan_comes_back_from_its_text(plan_of, right):
    try:
        plan = plan_of(f"y ~ {right}")
    except FitlineError:
        return
    assert plan_of(plan.text) == plan
    assert set(parse(plan.text).mentioned) == set(plan.columns)


@seeded
@given(any_text)
def test_any_name_can_be_quoted(name):
    assert parse(f"{quote(name)}~{quote(name)}:{quote(name)}").mentioned == (name,)
