"""Every option of the fitting verbs, declared once. The verbs' checks and help, and the command's flags, follow.

Nothing slow is imported here, since `fitline --help` reads this file.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from fitline.errors import FitlineError, checked_flag

T = TypeVar("T")

# Given an option's name and value, returns the value as it is to be used, or raises.
Check: TypeAlias = Callable[[str, Any], Any]
Missing: TypeAlias = Literal["drop", "raise"]
Penalty: TypeAlias = float | Literal["auto"]

GLM = ("fit_logistic", "fit_glm")
LASSO = ("fit_lasso",)
CURVE = ("fit_curve",)
ROLLING = ("fit_rolling",)
ONE_FIT = ("fit", *GLM, "fit_robust", "fit_quantile", *LASSO, *CURVE)
MANY_FITS = ("fit_groups", *ROLLING, "fit_many")
EVERY_FIT = (*ONE_FIT, *MANY_FITS)


def all_but(*verbs: str) -> tuple[str, ...]:
    return tuple(verb for verb in EVERY_FIT if verb not in verbs)


WITH_TERMS = all_but(*CURVE)
WITH_SANDWICH = all_but(*ROLLING, *LASSO)

OPTIONS: dict[str, Option[Any]] = {}


@dataclass
class Option(Generic[T]):
    default: T
    help: str
    verbs: tuple[str, ...]
    check: Check | None = None
    _: KW_ONLY
    metavar: str = ""  # what the flag's value is called; a switch has none, and "..." ends a list's
    columns: int = 0  # how many of the data's columns it may name
    excludes: tuple[str, ...] = ()

    def __set_name__(self, owner: type, name: str) -> None:
        OPTIONS[name] = self

    def __get__(self, options: object, owner: type) -> T:
        """Reached only for an option that was not given."""
        return self.default


def one_of(*choices: str) -> Check:
    def check(name: str, value: Any) -> str:
        for choice in choices:
            if isinstance(value, str) and value.lower() == choice.lower():
                return choice
        raise _must_be(name, [f'"{choice}"' for choice in choices], value)

    return check


def whole_number(least: int, *words: str) -> Check:
    return _number(Integral, f"a whole number, {least} or more", least, words)


def number(least: float, *words: str) -> Check:
    return _number(Real, f"a number, {least:g} or more", least, words)


def _number(kind: type, described: str, least: float, words: tuple[str, ...]) -> Check:
    def check(name: str, value: Any) -> Any:
        if isinstance(value, str) and value in words:
            return value
        if isinstance(value, kind) and not isinstance(value, bool) and least <= value < math.inf:  # type: ignore[operator]
            return int(value) if kind is Integral else float(value)  # type: ignore[call-overload, arg-type]
        raise _must_be(name, [described, *(f'"{word}"' for word in words)], value)

    return check


def _must_be(name: str, allowed: list[str], value: Any) -> FitlineError:
    *others, last = allowed
    choices = f"{', '.join(others)} or {last}" if others else last
    return FitlineError(f"{name} must be {choices}, not {value!r}.")


class FitOptions:
    """The options of one call, checked. Those that it was not given have their defaults."""

    degree = Option[int | Literal["auto"]](
        1,
        "Fit each numeric predictor's powers up to this. For least squares, 'auto' chooses by leave-one-out error.",
        WITH_TERMS,
        whole_number(1, "auto"),
        metavar="N",
    )
    intercept = Option(True, "Whether to fit an intercept.", WITH_TERMS, checked_flag)
    weights = Option[Any](
        None, "Each row's 1/variance. A row with weight 0 counts for nothing.", EVERY_FIT, columns=1
    )
    counts = Option[Any](None, "How many observations each row stands for.", all_but(*ROLLING), columns=1)
    sigma = Option[Any](
        None,
        "Each row's known standard deviation. The errors are then not rescaled, and the fit has a χ².",
        ("fit", *CURVE),
        columns=1,
        excludes=("weights", "ridge"),
    )
    where = Option[Any](
        None,
        "Fit only the rows that meet a condition, such as 'year >= 2000'.",
        EVERY_FIT,
        metavar="CONDITION",
    )
    missing = Option[Missing](
        "drop",
        "Whether a row with a missing value is dropped and counted, or refused.",
        EVERY_FIT,
        one_of("drop", "raise"),
        metavar="[drop|raise]",
    )
    ridge = Option[Penalty](
        0.0,
        "A penalty on the squared coefficients. For least squares, 'auto' chooses by cross-validation.",
        ("fit", "fit_logistic"),
        number(0, "auto"),
        metavar="PENALTY",
        excludes=("cov", "cluster"),
    )
    firth = Option(
        False,
        "Use Firth's penalty, which keeps the coefficients of separated data finite.",
        ("fit_logistic",),
        checked_flag,
        excludes=("ridge", "cov", "cluster"),
    )
    cov = Option[str | None](
        None,
        "Robust standard errors: HC0 to HC3 for unequal variance, or HAC (Newey-West).",
        WITH_SANDWICH,
        one_of("HC0", "HC1", "HC2", "HC3", "HAC"),
        metavar="KIND",
        excludes=("cluster",),
    )
    lags = Option[int | None](None, "The lags of HAC errors.", WITH_SANDWICH, whole_number(0), metavar="N")
    cluster = Option[Any](
        None, "One or two columns by which to cluster the errors.", WITH_SANDWICH, columns=2
    )

    family = Option[str | None](
        None,
        "The response's distribution: poisson, quasipoisson, negative_binomial, binomial, gamma, tweedie or gaussian.",
        ("fit_glm", *LASSO),
        metavar="NAME",
    )
    link = Option[str | None](
        None,
        "The link, if not the family's usual one: log, logit, probit, cloglog, identity or inverse.",
        ("fit_glm",),
        metavar="NAME",
    )
    power = Option[float | None](None, "The Tweedie variance's power.", ("fit_glm",), number(1), metavar="P")
    theta = Option[float | None](
        None, "The negative binomial's θ, if it is not to be estimated.", ("fit_glm",), number(0), metavar="θ"
    )
    exposure = Option[Any](None, "The time or size that each count is a rate of.", ("fit_glm",), columns=1)
    trials = Option[Any](
        None, "How many trials each row's successes, or proportion, came from.", GLM, columns=1
    )
    positive = Option[Any](None, "The response's value that counts as the event.", GLM, metavar="VALUE")

    method = Option(
        "mm", "The robust estimator.", ("fit_robust",), one_of("mm", "huber"), metavar="[mm|huber]"
    )
    q = Option[Any](0.5, "The quantile to fit, or several.", ("fit_quantile",), metavar="Q...")

    penalty = Option[Any](
        "auto",
        "The lasso's penalty. 'auto' takes the least cross-validated error, and '1se' the simplest fit near that.",
        LASSO,
        number(0, "auto", "1se"),
        metavar="PENALTY",
    )
    l1_ratio = Option(
        1.0, "The lasso's share of the penalty; the rest is ridge.", LASSO, number(0), metavar="SHARE"
    )
    standardize = Option[bool | None](
        None,
        "Whether the penalty sees columns of unit variance. The lasso's does by default, and ridge's does not.",
        ("fit", "fit_logistic", *LASSO),
        checked_flag,
    )
    folds = Option(10, "The folds of the cross-validation.", LASSO, whole_number(2), metavar="N")
    seed = Option(
        0, "The seed of the random choices.", ("fit_robust", *LASSO, *CURVE), whole_number(0), metavar="N"
    )

    start = Option[Any](None, "Starting values for some parameters, by name.", CURVE, metavar="NAME=VALUE...")
    bounds = Option[Any](
        None, "Limits (low, high) for some parameters, by name.", CURVE, metavar="NAME=LOW:HIGH..."
    )

    by = Option[Any](None, "The keys of the groups to fit apart.", ("fit_groups", *ROLLING), columns=99)
    window = Option[Any](
        None,
        "The rows in a window, or with `on` a length of time such as '30d'. 'expanding' takes all rows so far.",
        ROLLING,
        lambda _, size: None if isinstance(size, str) and size == "expanding" else size,
        metavar="SIZE",
    )
    on = Option[Any](
        None, "The rows' times, in order. Numbers are in the units of the window.", ROLLING, columns=1
    )
    min_rows = Option[int | None](
        None,
        "The complete rows that a window needs: by default all of its rows, or else terms + 1.",
        ROLLING,
        whole_number(1),
        metavar="N",
    )
    half_life = Option[Any](
        None, "The age, in rows or in time, at which a row has half its weight.", ROLLING, metavar="SIZE"
    )
    p_values = Option(
        False, "Add each coefficient's t statistic and p-value to the table.", MANY_FITS, checked_flag
    )
    keys = Option(True, "Whether the table repeats the columns of `by` and `on`.", ROLLING, checked_flag)
    residual = Option(
        False, "Give each row's residual from its own fit.", ("fit_groups", *ROLLING), checked_flag
    )
    forecast = Option(False, "Add each row's prediction from the window before.", ROLLING, checked_flag)
    responses = Option[Any](
        None,
        "The responses' names: by default, all the numeric columns that the formula leaves.",
        ("fit_many", *ROLLING),
        metavar="COLS",
    )

    def __init__(self, verb: str, passed: Mapping[str, Any], reading: Collection[str] = ()) -> None:
        """`reading` names the options that say how to read the data, which the sources check."""
        self.given: dict[str, Any] = {}  # those that differ from their defaults
        self.reading: Any = {}
        for name, value in passed.items():
            if name in reading:
                self.reading[name] = value
                continue
            option = OPTIONS.get(name)
            if option is None or verb not in option.verbs:
                raise unknown_option(name, [*options_of(verb), *reading])
            if value is not option.default and option.check is not None:
                value = option.check(name, value)
            is_default = value is option.default or (
                type(value) is type(option.default) and value == option.default
            )
            if not is_default:
                self.given[name] = value
                setattr(self, name, value)
        self._refuse_clashes(verb)

    def _refuse_clashes(self, verb: str) -> None:
        for name in self.given:
            for other in OPTIONS[name].excludes:
                if other in self.given:
                    raise FitlineError(f"{name}= cannot be combined with {other}=. Choose one of them.")
        if self.standardize is not None and verb != "fit_lasso" and not self.ridge:
            raise FitlineError("standardize= goes with ridge=.")
        if self.lags is not None and self.cov != "HAC":
            raise FitlineError('lags= goes with cov="HAC".')
        if self.cov == "HAC" and self.counts is not None:
            raise FitlineError('cov="HAC" needs a row for each moment in time, so it cannot take counts=.')
        for name in ("degree", "ridge"):
            if verb != "fit" and getattr(self, name) == "auto":
                raise FitlineError(f'{name} must be a number here; "auto" is for a single least-squares fit.')
        if self.degree == "auto" and self.ridge:
            raise FitlineError('Choose degree="auto" or ridge=, not both.')


def options_of(verb: str) -> dict[str, Option[Any]]:
    return {name: option for name, option in OPTIONS.items() if verb in option.verbs}


def unknown_option(name: str, known: list[str]) -> FitlineError:
    """`known` are the options that could have been given there."""
    from difflib import get_close_matches

    if name in OPTIONS:
        verbs = ", ".join(OPTIONS[name].verbs)
        return FitlineError(f"{name}= cannot be used here. It is an option of {verbs}.")
    typed = name.lower()[:100]
    nearest = get_close_matches(typed, known, n=1) or [word for word in known if word in typed.split("_")]
    advice = f"Did you mean {nearest[0]}=?" if nearest else f"The options are: {', '.join(known)}."
    return FitlineError(f"There is no option {name!r}. {advice}")
