import numpy as np
import pytest

import fitline
from fitline.show.sentence import in_words

DAYS = np.arange(0, 3000, 100)
DATA = {
    "day": np.datetime64("2015-01-01") + DAYS,
    "sales": 1.128 ** (DAYS / 365.25) * np.exp(0.01 * np.cos(np.pi * (np.arange(30) - 14.5) * 2 / 3)),
    "income": 1000.0 + DAYS,
    "tax": 0.25 * DAYS,
    "root": (1000.0 + DAYS) ** 0.5,
    "g": ["a", "b"] * 15,
}


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("log(sales) ~ day", "On average, sales rises by about 12.8% a year (95% interval: 12."),
        ("log10(sales) ~ day + g", "With the others held fixed, sales rises by about 12.8% a year"),
        ("tax ~ day", "tax rises by 91.31 a year"),
        ("tax ~ income", "tax is 250 higher for each 1,000 more of income"),
        ("log(root) ~ log(income)", "root is about 4.88% higher for each 10% more income"),
        ("tax ~ g", "tax is 25 higher where g is b than where it is a"),
        ("sales ~ income + log(income)", "no coefficient can be read alone"),
    ],
)
def test_it_speaks_as_people_do(formula, words):
    assert words in in_words(fitline.fit(formula, DATA).result, 0.95)
