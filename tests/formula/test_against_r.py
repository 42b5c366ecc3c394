"""Term order, contrasts and names, against R's model.matrix."""

import pytest
from reference import ANSWERS, CODINGS, table

NAMED = [name for name, case in ANSWERS.items() if "names" in case["answers"] and name != "flights"]


def test_columns_are_those_of_model_matrix(plan_of, names_of):
    assert len(CODINGS) > 250
    assert {formula: names_of(plan_of(formula)) for formula in CODINGS} == CODINGS


@pytest.mark.parametrize("name", NAMED)
def test_real_models_have_r_s_names_and_anova_rows(name, plan_of, names_of):
    case = ANSWERS[name]
    data, answers = table(case), case["answers"]
    kinds = {column: {"b": "boolean", "O": "text"}.get(data[column].dtype.kind, "number") for column in data}
    plan = plan_of(case["formula"], kinds)
    levels = {
        factor.name: list(map(str, sorted(data[factor.name].dropna().unique()))) for factor in plan.factors
    }
    assert names_of(plan, levels) == answers["names"]
    if "anova" in answers:
        labels = dict.fromkeys(term.label for term in plan.terms[plan.intercept :])
        assert [*labels, "Residuals"] == answers["anova"]["labels"]
