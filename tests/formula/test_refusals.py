import pytest

from fitline.errors import FormulaError

WIDE = {f"x{i}": "number" for i in range(200)}


# The § marks where the caret must point.
@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ("y §= x", "y ~ x"),
        ("x + z§", "y ~ x"),
        ("y ~ §", "ends where a column was expected"),
        ("y ~ x + §* z", "before '*'"),
        ("y ~ x §~ z", "one '~'"),
        ("y ~ x§, z", "'+', not with commas"),
        ("y ~ (x + z§", "closing bracket"),
        ("y ~ x§)", "never opened"),
        ("y ~ §`x", "never closed"),
        ("y ~ floor §area + x", "`floor area`"),
        ("y ~ 2§nd floor", "`2nd floor`"),
        ("y ~ §'floor area'", "`floor area`"),
        ("y ~ §floor-area", "`floor area`"),
        ("y ~ cost§$", "backticks"),
        ("y ~ §ln(x)", "Write log(...)"),
        ("y ~ §np.log(x)", "Write log(...)"),
        ("y ~ §factor(g)", "Write C(...)"),
        ("y ~ §open('file')", "no function open"),
        ("y ~ x + (§1 | g)", "y ~ x | group"),
        ("y ~ x §> 0", "inside I()"),
        ("y ~ I(g = §'a')", "write '=='"),
        ("y ~ I(g == §a)", 'in quotes: "a"'),
        ("y ~ I(day > §2020-01-01)", "date in quotes"),
        ("y ~ I(day > §'31/01/2020')", "not a date"),
        ("y ~ I(day > §'2020-02-30')", "not a date"),
        ("y ~ I(month(day) == §'Janvier')", "Jan, Feb"),
        ("y ~ I(g in §h)", "A list was expected"),
        ("y ~ month(§x)", "column of dates"),
        ("y ~ §ns(x)", "ns(x, 4)"),
        ("y ~ ns(x, §101)", "1 to 100"),
        ("y ~ ns(x, knots=c(1, §z))", "A number"),
        ("y ~ §ns(x, knots=5, Boundary.knots=c(0, 5))", "strictly between"),
        ("y ~ log(§ns(x, 2))", "only be a term"),
        ("y ~ §cut(x, c(1, 1, 2))", "different breaks"),
        ("y ~ x | §log(z)", "Fixed effects are columns"),
        ("y ~ x | g §| h", "and then instruments"),
        ("y ~ x | z ~ w §| h", "and then instruments"),
        ("y ~ x + §falg", "nearest names are: flag"),
        ("y ~ §2 * x", "I(2 * x)"),
        ("y ~ x:(§1 + z)", "for the intercept"),
        ("y ~ x §/ z", "I(a / b)"),
        ("y ~ x^§0.5", "I(x^0.5)"),
        ("y ~ x^§31", "30"),
        ("y ~ §I(x^20 * x^20)", "30"),
        ("y ~ poly(x, §1e9)", "30"),
        ("y ~ §poly(x)", "poly(column, degree)"),
        ("y ~ §poly(x, 2, raw=FALSE)", "ordinary powers"),
        ("y ~ poly(x, 3) - §x^2", "part of a poly()"),
        ("y ~ §C(g, ref='a')", 'base="level"'),
        ("y ~ C(g)^§2", "cannot be raised"),
        ("y ~ §log(x, 2)", "one argument"),
        ("y ~ log(§C(g))", "only be a term"),
        ("y ~ I(x§:z)", "multiply with '*'"),
        ("y ~ §log(2)", "constant"),
        ("y ~ I(x * §1e999)", "too large"),
        ("y §+ z ~ x", "I(y + z)"),
        ("§. ~ x", "only be a term"),
    ],
)
def test_the_caret_and_the_advice(marked, advice, plan_of):
    text = marked.replace("§", "")
    with pytest.raises(FormulaError) as refusal:
        plan_of(text)
    message, echo, caret = str(refusal.value).split("\n")
    assert advice in message
    assert echo == "    " + text
    assert caret == " " * (4 + marked.index("§")) + "^"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + y", "y is the response"),
        ("y ~ x:y^2", "y is the response"),
        ("y ~ x:offset(z)", "cannot be in an interaction"),
        ("y ~ x | x ~ z", "x is in two parts"),
        ("y ~ x | w ~ 0 + z", "no intercept or offset"),
        ("y ~ x | y", "y is the response"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ g^2", "g holds text"),
        ("y ~ poly(g, 2)", "g holds text"),
        ("y ~ x^20:x^19", "highest degree"),
        ("y ~ C(g, base='a') + C(g, base='b'):x", "two baselines"),
    ],
)
def test_models_that_make_no_sense(formula, message, plan_of):
    with pytest.raises(FormulaError, match=message):
        plan_of(formula)


def test_a_column_named_like_another_term(plan_of):
    with pytest.raises(FormulaError, match=r"both be named 'log\(x\)'"):
        plan_of("~ log(x) + `log(x)`", {"x": "number", "log(x)": "number"})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        pytest.param("~ " + "x1 + " * 1_000_000 + "x1", "4,000,000", id="length"),
        pytest.param("~ " + "(" * 5000 + "x1" + ")" * 5000, "nested", id="brackets"),
        pytest.param("~ " + "log(" * 5000 + "x1" + ")" * 5000, "nested", id="calls"),
        pytest.param("~ x1" + "^1" * 5000, "nested", id="powers"),
        pytest.param("~ .^30", "4,000", id="crossing"),
        pytest.param("~ " + " * ".join(WIDE), "4,000", id="product"),
        pytest.param("~ " + " + ".join(["."] * 5000), "4,000", id="repeats"),
        pytest.param("~ " + ":".join(f"poly(x{i}, 30)" for i in range(20)), "4,000", id="polynomials"),
        pytest.param("~ " + " + ".join(f"ns({name}, 100)" for name in WIDE), "4,000", id="splines"),
        pytest.param("~ " + ":".join(WIDE), "limit is 30", id="interaction"),
    ],
)
def test_limits(formula, message, plan_of):
    with pytest.raises(FormulaError, match=message):
        plan_of(formula, WIDE)


def test_the_deepest_nesting_allowed_fits_the_stack(plan_of):
    assert plan_of("y ~ " + "log(1 - 2 * " * 30 + "x" + ")" * 30).predictor_columns == ("x",)


def test_the_deepest_conditions_allowed_fit_the_stack(plan_of):
    assert plan_of("y ~ " + "I(flag or flag and 1 < 1 - 2 * " * 30 + "x" + ")" * 30).factors


def test_a_long_formula_is_shown_around_the_spot(plan_of):
    with pytest.raises(FormulaError) as refusal:
        plan_of("y ~ " + "x + " * 500 + "$" + " + x" * 500)
    _, echo, caret = str(refusal.value).split("\n")
    assert len(echo) < 100
    assert echo[caret.index("^")] == "$"


@pytest.mark.parametrize("formula", ["~ \x1b[2J", "~ `\x1b[2J`", "~ nothing", "~ '\x1b[2J'"])
def test_control_characters_are_escaped(formula, plan_of):
    with pytest.raises(FormulaError, match=r"\\x1b") as refusal:
        plan_of(formula, {"\x1b]0;title": "number"})
    assert "\x1b" not in str(refusal.value)
