"""Absorbed effects and instruments on real tables, against fixest."""

import re
import warnings

import numpy as np
import pytest
from reference.panels import CASES, answers, table

import fitline


def by_name(fit, values):
    return {name: value for name, value in zip(fit.names, values, strict=True) if not np.isnan(value)}


def renamed(answer):
    spellings = {
        r"^fit_": "",
        r"\(Intercept\)": "Intercept",
        "jailyes": "jail[yes]",
        r"year::(\d+):black": r"black:year[\1]",
    }
    for pattern, ours in spellings.items():
        answer = {re.sub(pattern, ours, name): value for name, value in answer.items()}
    return answer


@pytest.mark.parametrize("case", CASES)
def test_a_real_table(case):
    name, formula, options, *_ = CASES[case]
    with warnings.catch_warnings(action="ignore"):
        m = (fitline.fit_glm if "family" in options else fitline.fit)(formula, table(name), **options)
    expected = dict(answers()[case])
    for field in ("coef", "stderr", "p"):
        assert by_name(m, getattr(m, field)) == pytest.approx(
            renamed(expected.pop(field)), rel=1e-5 if field == "p" else 1e-8
        )
    if first := expected.pop("first_stage", None):
        own = m.first_stage("educ")
        assert by_name(own, own.coef) == pytest.approx(renamed(first["coef"]), rel=1e-8)
        assert by_name(own, own.stderr) == pytest.approx(renamed(first["stderr"]), rel=1e-8)
        assert list(m.first_stage_f.values()) == pytest.approx(expected.pop("first_stage_f"), rel=1e-8)
    for field, value in expected.items():
        found = getattr(m, field)
        assert getattr(found, "statistic", found) == pytest.approx(
            np.nan if value is None else value, rel=1e-8, nan_ok=True
        ), field


@pytest.mark.parametrize(
    ("case", "term"), [("beer states", "beertax"), ("beer two-way", "beertax"), ("card near", "educ")]
)
def test_the_textbook_tables(case, term):
    name, formula, options = CASES[case]
    lines = str(
        fitline.table([fitline.fit(formula, table(name), **options)], keep=term, digits=6)
    ).splitlines()
    r2 = next(line.split()[-1] for line in lines if line.startswith("R²"))
    assert float(r2) == pytest.approx(answers()[case]["r2"], rel=1e-5)
    row = next(place for place, line in enumerate(lines) if line.startswith(term))
    shown = [float(line.split()[-1].strip("*()")) for line in lines[row : row + 2]]
    assert shown == pytest.approx(
        [renamed(answers()[case][field])[term] for field in ("coef", "stderr")], rel=1e-5
    )
