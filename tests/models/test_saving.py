import json
import random
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from reference import ANSWERS

import fitline
from fitline import FitlineError, ModelFileError
from fitline.models import saving
from fitline.models.kinds import fit_of
from fitline.models.saving import from_document, to_document

rng = np.random.default_rng(0)
DATA = {"x": rng.normal(size=90) + 2000, "g": rng.choice(["a", "b", "<c>"], 90), "w": rng.uniform(1, 2, 90)}
DATA |= {"y": rng.normal(size=90), "won": rng.choice(["no", "yes"], 90), "k": rng.integers(0, 9, 90)}
DATA |= {"day": np.datetime64("2026-01-01") + np.arange(90), "exact": 3 * DATA["x"] + 1e-9 * DATA["y"]}

MODELS = {
    "plain": lambda: fitline.fit("y ~ poly(x, 3) + g * day + log(w)", DATA),
    "weighted": lambda: fitline.fit("y ~ x + C(k, base=3)", DATA, weights="w"),
    "refined": lambda: fitline.fit("exact ~ x + g", DATA),
    "huge": lambda: fitline.fit("I(y * 1e170) ~ I(x * 1e170)", DATA),
    "robust": lambda: fitline.fit("y ~ x + g", DATA, cov="HAC"),
    "clustered": lambda: fitline.fit("y ~ x", DATA, cluster="k"),
    "ridge": lambda: fitline.fit("y ~ x + g", DATA, ridge="auto"),
    "degree": lambda: fitline.fit("y ~ x", DATA, degree="auto"),
    "logistic": lambda: fitline.fit_logistic("won ~ x + g", DATA, cov="HC1"),
    "firth": lambda: fitline.fit_logistic("won ~ x", DATA, firth=True),
    "logistic ridge": lambda: fitline.fit_logistic("won ~ x", DATA, ridge=2),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_the_same_to_the_bit(name, tmp_path, jit_mode):
    m = MODELS[name]()
    m.save(tmp_path / "m.json")
    expected = m.predict(DATA)
    jit_mode("never")
    loaded = fitline.load(tmp_path / "m.json")
    assert str(loaded) == str(m)
    np.testing.assert_array_equal([loaded.coef, loaded.stderr], [m.coef, m.stderr])
    np.testing.assert_array_equal(loaded.predict(DATA), expected)
    assert to_document(loaded.result) == to_document(m.result)
    assert (tmp_path / "m.json").stat().st_size < 8000


def test_a_loaded_model_can_be_updated(tmp_path):
    MODELS["weighted"]().save(tmp_path / "m.json")
    twice = fitline.fit("y ~ x + C(k, base=3)", [DATA, DATA], weights="w")
    np.testing.assert_allclose(
        fitline.load(tmp_path / "m.json").update(DATA).stderr, twice.stderr, rtol=1e-13
    )


def test_format_1_still_opens():
    """These files are as format 1 wrote them, and must never be written again. The figures are R's."""
    folder = Path(__file__).parent / "format1"
    galton = fitline.load(folder / "galton.json")
    np.testing.assert_allclose(galton.coef, [23.941530180412936, 0.6462905819936393], rtol=1e-13)
    for path in set(folder.iterdir()) - {folder / "galton.json"}:
        m, r = fitline.load(path), ANSWERS[path.stem]["answers"]
        assert m.names == r["names"]
        np.testing.assert_allclose([m.coef, m.stderr], [r["coef"], r["stderr"]], rtol=1e-9)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: "x,y\n1,2\n", "not a saved fitline model"),
        (lambda text: "{}", "not a saved fitline model"),
        (lambda text: '{"a":' * 100_000, "not JSON"),
        (lambda text: text.replace('"version": 2', '"version": 99'), "format 99.*Upgrade"),
        (lambda text: text.replace('"sums": [[90.0', '"sums": [[91.0'), "edited or damaged"),
        (lambda text: text.replace("y ~ x", "y ~ __import__('os')"), "__import__"),
    ],
)
def test_a_bad_file_is_refused_by_cause(edit, words, tmp_path):
    (tmp_path / "m.json").write_text(edit(json.dumps(to_document(MODELS["robust"]().result))))
    with pytest.raises(ModelFileError, match=words):
        fitline.load(tmp_path / "m.json")


def test_a_model_is_never_saved_over_its_input(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n2,3\n4,4\n")
    with pytest.raises(FitlineError, match="also an input"):
        fitline.fit("y ~ x", tmp_path / "t.csv").save(tmp_path / "t.csv")


def places(value, path=()):
    keys = value if isinstance(value, dict) else range(min(len(value), 3)) if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


ODD = [
    None,
    True,
    0,
    -1,
    1,
    2,
    10**30,
    1e308,
    -1e-320,
    0.5,
    "",
    "y ~ 1",
    "date",
    "text",
    [],
    [[]],
    [0],
    {},
    float("nan"),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MODELS)
def test_any_damage_gives_a_model_or_a_clear_error(name):
    text, pick = json.dumps(to_document(MODELS[name]().result)), random.Random(name)
    every_place = list(places(json.loads(text)))
    for _ in range(150):
        holder = document = json.loads(text)
        *path, last = pick.choice(every_place)
        for key in path:
            holder = holder[key]
        if pick.random() < 0.8:
            holder[last] = pick.choice(ODD)
        else:
            del holder[last]
        try:
            m = fit_of(from_document(document))
            assert len(m.predict(DATA)) == 90
            assert m.names[0] in str(m)
        except FitlineError as error:
            assert str(error)


@pytest.mark.parametrize("formula", ["sqrt(w) ~ 0 + I(y + 9)", "log(w) ~ 0 + y", "I(-log(w)) ~ x"])
def test_smearing_of_either_sign_is_saved(formula, tmp_path):
    m = fitline.fit(formula, DATA)
    m.save(tmp_path / "m.json")
    loaded = fitline.load(tmp_path / "m.json")
    np.testing.assert_array_equal(loaded.predict(DATA, scale="original"), m.predict(DATA, scale="original"))


def test_every_kind_of_model_has_its_class():
    for kind, (module, name) in saving.MODELS.items():
        assert kind == getattr(import_module(f"fitline.estimators.{module}"), name).MODEL


@pytest.mark.parametrize("edit", [{"has_sigma": True}, {"learned": {"cut(x, 2)": [0, 5000]}}])
def test_fields_must_agree_with_each_other(edit):
    with pytest.raises(ModelFileError):
        from_document(to_document(fitline.fit("y ~ cut(x, 2)", DATA).result) | edit)
