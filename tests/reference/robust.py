"""R's answers for the robust, quantile and multinomial fits, from `robust.R`."""

import json

import pandas as pd
import pytest

from reference import FOLDER, table

_CASES = json.loads((FOLDER / "robust.json").read_text(encoding="utf-8"))


def cases(model):
    return pytest.mark.parametrize("case", _CASES[model], ids=lambda case: case["dataset"])


def first_case(model):
    return _CASES[model][0]


def data_of(case):
    """With R's order of levels, and a column `k` of the seven clusters that it is asked about."""
    data = table({"dataset": case["dataset"]})
    data = data.assign(
        **{name: pd.Categorical(data[name], levels) for name, levels in dict(case["levels"]).items()}
    )
    used = data[[name for name in data if name in case["formula"]]].notna().all(axis=1)
    return data.assign(k=used.cumsum() % 7)


def options_of(case):
    return {name: case[name] for name in ("weights", "q") if name in case}
