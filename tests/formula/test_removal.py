"""'-' removes a term, and never silently does nothing."""

import re

import pytest

from fitline import FormulaError
from fitline.formula import bind, parse


def text_of(formula):
    return bind(parse(formula), ["y", "mkt", "rf", "z", "w"], lambda name: "number", exclude=["w"]).text


@pytest.mark.parametrize(
    ("formula", "suggestion"),
    [
        ("I(y - rf) ~ mkt - rf", "I(mkt - rf)"),
        ("y ~ z + (mkt - rf)", "I(mkt - rf)"),
        ("y ~ rf + z:(mkt - rf)", "I(mkt - rf)"),
        ("y ~ mkt - rf + rf", "I(mkt - rf)"),
        ("y ~ mkt + -rf", "I(mkt - rf)"),
        ("y ~ mkt - w", "I(mkt - w)"),
        ("y ~ log(mkt) - log(rf) - 1", "I(log(mkt) - log(rf))"),
        ("y ~ z + mkt - (rf + z)", "I(mkt - (rf + z))"),
        ("y ~ -rf", "I(-rf)"),
        ("y ~ mkt + rf - mkt:rf", None),
        ("y ~ . - log(rf)", None),
        ("y ~ . - C(z)", None),
    ],
)
def test_removing_a_term_that_is_not_there_is_refused(formula, suggestion):
    with pytest.raises(FormulaError, match="not among the terms") as caught:
        text_of(formula)
    assert re.findall(r"write (.*)\.\n", str(caught.value)) == ([suggestion] if suggestion else [])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ mkt - 1", "y ~ 0 + mkt"),
        ("y ~ -1 + mkt", "y ~ 0 + mkt"),
        ("y ~ 0 + mkt - 1", "y ~ 0 + mkt"),
        ("y ~ . - rf", "y ~ mkt + z"),
        ("y ~ . - rf - rf", "y ~ mkt + z"),
        ("y ~ . - (rf + w)", "y ~ mkt + z"),
        ("log(y) ~ . - y - z", "log(y) ~ mkt + rf"),
        ("y ~ (. - w - z)^2", "y ~ mkt + rf + mkt:rf"),
        ("y ~ mkt * rf - rf:mkt", "y ~ mkt + rf"),
    ],
)
def test_other_removals_work(formula, expected):
    assert text_of(formula) == expected
