import pytest

from fitline.errors import FormulaError
from fitline.formula import match_name, quote


@pytest.mark.parametrize(
    ("typed", "names", "found"),
    [
        ("price", ["Price", "price"], "price"),
        ("price", [" PRICE ", "area"], " PRICE "),
        ("caf\u00e9", ["cafe\u0301", "cafe"], "cafe\u0301"),
    ],
)
def test_a_name_finds_its_column(typed, names, found):
    assert match_name(typed, names) == found


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["Price", "PRICE"], "could be any of Price, PRICE"),
        (["area", "prices"], r"nearest names are: prices\.$"),
        ([f"c{i}" for i in range(12)], "c9 and 2 more"),
    ],
)
def test_a_name_without_one_match_is_refused(names, message):
    with pytest.raises(FormulaError, match=message):
        match_name("price", names)


@pytest.mark.parametrize(
    ("name", "quoted"),
    [
        ("Sepal.Length", "Sepal.Length"),
        ("größe", "größe"),
        ("2020", "`2020`"),
        (".", "`.`"),
        ("a`b", "`a``b`"),
    ],
)
def test_backticks_only_where_needed(name, quoted):
    assert quote(name) == quoted
