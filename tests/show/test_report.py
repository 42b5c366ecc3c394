import re

import numpy as np
import pandas as pd
import pytest
from reference import table

import fitline
from fitline import FitlineError

X, Y = "</script><script>window.ran=1</script>", "a_$b$"
CARS, MTCARS = table("cars_deming"), table("mtcars_deming")


@pytest.fixture(scope="module")
def cars_report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "cars.html"
    fitline.fit(f"`{Y}` ~ `{X}`", {X: CARS.speed, Y: CARS.dist}).report(path)
    return path


def shown(page, *ids):
    return [float(page.inner_text(f"#{name}")) for name in ids]


def test_names_stay_text(visit, cars_report):
    page = visit(cars_report)
    assert page.inner_text("h1") == page.inner_text("#line") == f"{Y} = -17.58 + 3.932 {X}"
    assert page.evaluate("window.ran") is None
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert "embeds data points" in page.inner_text("#contents")
    assert "Breusch-Pagan" in page.inner_text("#checks")


def test_moving_the_line_changes_its_error(visit, cars_report):
    page = visit(cars_report)
    assert shown(page, "floor", "from-slope", "from-intercept") == [227.1, 0, 0]
    before = page.get_attribute(".residual", "y2")
    page.fill("#slope", "0")
    page.fill("#height", "1")
    variance = CARS.dist.var(ddof=0)
    assert shown(page, "from-intercept", "total") == pytest.approx([variance, 2 * variance], rel=5e-4)
    assert page.get_attribute(".residual", "y2") != before

    page.click("#reset")
    page.locator(".handle").last.drag_to(page.locator(".means"), force=True)
    a, b = map(float, re.findall(r"-?[\d.]+", page.inner_text("#line").replace("− ", "-"))[:2])
    assert b < 3
    assert shown(page, "total")[0] == pytest.approx(((CARS.dist - a - b * CARS.speed) ** 2).mean(), rel=2e-3)


def test_typing_an_x_predicts(visit, cars_report):
    page = visit(cars_report)
    page.fill("#at", "4")
    # R: predict(lm(dist ~ speed, cars), data.frame(speed = 4), interval = "prediction")
    first, _, last = page.inner_text("#prediction").splitlines()
    assert (first, last) == (f"{Y} = -1.849.", "The 95% interval for a new observation is -34.5 to 30.8.")
    page.fill("#at", "40")
    assert "outside the data" in page.inner_text("#prediction")


def test_a_date_can_be_typed(visit, tmp_path):
    data = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "y": np.arange(30) * 2})
    fitline.fit("y ~ day", data).detach().report(tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    page.fill("#at", "2024-01-11")
    assert "y = 20." in page.inner_text("#prediction")
    assert "no data points" in page.inner_text("#contents")


def test_after_back_the_answers_match_the_inputs(visit, cars_report, tmp_path):
    (other := tmp_path / "other.html").write_text("<p>Elsewhere")
    page = visit(cars_report)
    page.fill("#at", "4")
    page.fill("#slope", "0")
    page.goto(other.as_uri())
    page.go_back()
    page.wait_for_timeout(100)
    assert page.input_value("#at") == "4" and "= -1.849." in page.inner_text("#prediction")
    slope = float(page.input_value("#slope")) * CARS.dist.std() / CARS.speed.std()
    assert f"+ {slope:.4g} " in page.inner_text("#line")


def test_handles_sit_on_the_line_and_dates_have_round_ticks(visit, tmp_path):
    days = np.r_[np.arange(999) % 30, 2000]
    data = {"day": np.datetime64("2020-01-01") + days, "y": days + np.arange(1000) % 3}
    fitline.fit("y ~ day", data).detach().report(tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    assert {"2020", "2022", "2024"} <= set(page.locator("#chart text").all_text_contents())
    for slope in ("1", "2", "-2"):
        page.fill("#slope", slope)
        x1, y1, x2, y2 = (float(page.get_attribute(".own", name)) for name in ("x1", "y1", "x2", "y2"))
        for handle in page.locator(".handle").all():
            x, y = float(handle.get_attribute("cx")), float(handle.get_attribute("cy"))
            assert y == pytest.approx(y1 + (y2 - y1) * (x - x1) / (x2 - x1)) and 0 < y < 330


def test_names_in_other_scripts_are_written_by_the_browser_and_in_order(visit, tmp_path):
    fitline.fit("גובה ~ משקל", {"משקל": CARS.speed, "גובה": CARS.dist}).detach().report(tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    assert "\u200eמשקל\u200e" in page.locator("#plot svg text").all_text_contents()
    lefts = page.evaluate("""() => [...document.querySelector("h1").childNodes].flatMap((node) => {
        const text = node.firstChild ?? node, range = document.createRange();
        return [...text.data.matchAll(/[^ \u200e]+/g)].map((word) => {
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            return range.getBoundingClientRect().left;
        });
    })""")
    assert len(lefts) == 6 and lefts == sorted(lefts)


def test_it_fits_a_phone_and_a_page(visit, cars_report):
    page = visit(cars_report)
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    table = page.locator("#coefficients .scroll.wide")
    table.evaluate("table => table.scrollLeft = 200")
    assert table.locator("tbody th").first.bounding_box()["x"] == table.bounding_box()["x"]
    page.emulate_media(media="print")
    assert page.evaluate("""[...document.querySelectorAll("td")].every((cell) => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getClientRects().length < 2;
    })""")
    assert page.is_hidden("#explorer") and page.is_visible("#steps")


@pytest.mark.parametrize(
    ("fit", "expected"),
    [
        (lambda: fitline.fit_logistic("am ~ wt", MTCARS), "The odds that am is 1 are multiplied by 0.01788"),
        (
            lambda: fitline.fit("mpg ~ wt + hp", MTCARS, ridge=1),
            "The checks: A check of the residuals does not",
        ),
        (lambda: fitline.fit("mpg ~ wt + hp", MTCARS).detach(), "With the others held fixed"),
        (lambda: fitline.fit([1, 2, 3], [5, 5, 5]), "y is the same whatever"),
    ],
)
def test_every_kind_of_fit_has_a_report(fit, expected, tmp_path):
    fit().report(tmp_path / "r.html")
    assert expected in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_the_largest_report_is_under_two_megabytes(tmp_path):
    columns = np.random.default_rng(0).uniform(size=(5000, 15))
    fitline.fit(columns[:, 1:], columns[:, 0]).report(tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 2_000_000


def test_a_report_never_overwrites_its_data(tmp_path):
    CARS.to_csv(path := tmp_path / "cars.csv", index=False)
    with pytest.raises(FitlineError, match="also an input"):
        fitline.fit("dist ~ speed", path).report(path)


def test_a_notebook_shows_the_summary():
    html = fitline.fit(f"`{Y}` ~ `{X}`", {X: CARS.speed, Y: CARS.dist})._repr_html_()
    assert "<script" not in html
    assert "<td>3.932</td>" in html
