import pickle

import numpy as np
import pytest

from fitline.errors import FormulaError
from fitline.formula import bind, parse, plan_of_columns


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ 1", "Intercept"),
        ("y ~ x + x**2", "Intercept x x^2"),
        ("y ~ x + poly(x, 2)", "Intercept x x^2"),
        ("y ~ poly(x, degree=2, raw=TRUE)", "Intercept x x^2"),
        ("y ~ x^2 + I(x^2) + I(x*x) + I(x**2.0)", "Intercept x^2"),
        ("y ~ I(x^I(2))", "Intercept x^2"),
        ("y ~ x + x^2 - I(x^2)", "Intercept x"),
        ("y ~ log(x)^2 + I(log(x)^2)", "Intercept log(x)^2"),
        ("y ~ x:z + z:x + x:x", "Intercept x x:z"),
        ("y ~ g + C(g)", "Intercept g[b] g[c]"),
        ("y ~ h + C(g, base=c) + g:x", "Intercept h[q] g[a] g[b] g[c]:x g[a]:x g[b]:x"),
        ("y ~ poly(x, 2) + x:h", "Intercept x x^2 x:h[q]"),
        ("y ~ flag + I(flag)", "Intercept flag[True] flag"),
        ("y ~ -1 + x", "x"),
        ("y ~ x + -1", "x"),
        ("y ~ 0 + x + 1", "Intercept x"),
        ("y ~ x - 0", "Intercept x"),
        ("Y ~ X + Day", "Intercept x day"),
        ("g ~ x", "Intercept x"),
    ],
)
def test_column_names(formula, names, plan_of, names_of):
    assert names_of(plan_of(formula)) == names.split()


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        ("y~x*g", "y ~ x + g + x:g"),
        ("log(Y) ~ . - g - h - k - flag - day - 1", "log(y) ~ 0 + x + z + w + `floor area`"),
        ("y/x ~ I(((z))+2.50*w**-1)", "I(y / x) ~ I(z + 2.5 * w^(-1))"),
        ("~ C(x, base=-1) + C(g)", '~ C(x, base="-1") + g'),
        ("y ~ x:g + g", "y ~ x:g + g"),
    ],
)
def test_canonical_text(formula, text, plan_of):
    assert plan_of(formula).text == text


def test_powers_and_products_share_their_variables(plan_of):
    plan = plan_of("y ~ poly(x, 2) + I(x**3) + I(z * x^2) + I((x + z)^2) + I(x^0.5)")
    assert [variable.text for variable in plan.variables] == ["x", "z", "I((x + z)^2)", "I(x^0.5)"]
    assert [(term.label, term.powers) for term in plan.terms] == [
        ("Intercept", ()),
        ("poly(x, 2)", ((0, 1),)),
        ("poly(x, 2)", ((0, 2),)),
        ("x^3", ((0, 3),)),
        ("I(z * x^2)", ((0, 2), (1, 1))),
        ("I((x + z)^2)", ((2, 1),)),
        ("I(x^0.5)", ((3, 1),)),
    ]


def test_a_column_used_both_ways_has_two_anova_rows(plan_of):
    assert [term.label for term in plan_of("y ~ x + C(x)").terms] == ["Intercept", "x", "C(x)"]


def test_only_used_columns_are_asked_about_and_read():
    asked = []
    names = ["id", "y", "weight", "a", "b"]
    plan = bind(
        parse("log(y) ~ . - id"), names, lambda name: asked.append(name) or "number", exclude=["weight"]
    )
    assert asked == ["a", "b"]
    assert (plan.predictor_columns, plan.columns) == (("a", "b"), ("a", "b", "y"))


def test_the_cache_tells_kinds_apart(plan_of):
    as_number, as_text = (plan_of("~ a", {"a": kind}) for kind in ("number", "text"))
    assert (len(as_number.factors), len(as_text.factors)) == (0, 1)
    assert plan_of("~ a", {"a": "number"}) is as_number


def test_plans_and_formulas_survive_pickling(plan_of):
    plan = plan_of("log(y) ~ poly(sqrt(x), 2) * g")
    copy = pickle.loads(pickle.dumps(plan))
    assert {plan: "found"}[copy] == "found"
    assert copy.variables[0].evaluate(lambda name: np.array([9.0])) == [3.0]
    assert pickle.loads(pickle.dumps(parse("y ~ x"))).mentioned == ("y", "x")


def test_plain_columns_get_powers_but_no_cross_products(plan_of, names_of):
    plan = plan_of_columns(("x", "h", "floor area"), ("number", "text", "number"), "y", 2, True)
    assert names_of(plan) == ["Intercept", "x", "x^2", "h[q]", "floor area", "floor area^2"]
    assert plan.shiftable == (True, True)
    assert plan_of(plan.text) == plan


def test_the_most_predictors_allowed(plan_of):
    kinds = {f"sensor reading {i}": "number" for i in range(4000)}
    plan = plan_of_columns(tuple(kinds), tuple(kinds.values()), None, 1, True)
    assert len(plan.terms) == 4001
    assert plan_of(plan.text, kinds) == plan == plan_of("~ . - id", kinds | {"id": "text"})


@pytest.mark.parametrize(
    ("predictors", "degree", "message"),
    [
        (("x",), 0, "from 1 to 30"),
        (("x",), 31, "from 1 to 30"),
        (("x",), 2.5, "whole number"),
        (("x", "x"), 1, "2 predictors are named x"),
        (("y",), 1, "is the response"),
        (("Intercept",), 1, "both be named 'Intercept'"),
        (("x", "x^2"), 2, r"both be named 'x\^2'"),
        (tuple(f"x{i}" for i in range(100_001)), 1, "100,000"),
        (tuple(f"x{i}" for i in range(2001)), 2, "4,000"),
    ],
)
def test_plain_columns_refused(predictors, degree, message):
    with pytest.raises(FormulaError, match=message):
        plan_of_columns(predictors, ("number",) * len(predictors), "y", degree, True)


def test_fixed_effects_and_instruments(plan_of, names_of):
    plan = plan_of("y ~ 0 + g + . - w - day - flag - `floor area` | C(h) + K^h | x ~ z + z:g")
    assert plan.text == "y ~ g | h + k:h | x ~ z + z:g"
    assert plan_of(plan.text) == plan
    assert (plan.absorbed, plan.n_endogenous) == ((("h",), ("k", "h")), 1)
    assert names_of(plan) == ["Intercept", "g[b]", "g[c]", "x"]
    assert names_of(plan.instrumented)[4:] == ["z", "z:g[b]", "z:g[c]"]
    assert plan.predictor_columns == ("g", "x", "h", "k")
