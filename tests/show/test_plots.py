import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import ANSWERS, table
from scipy import stats

import fitline
from fitline import FitlineError
from fitline.show.coefficients import plot_coefficients
from fitline.show.figures import headless, save_figure
from fitline.show.terminal import scatter
from fitline.show.text import width_of

CARS, MTCARS = table("cars_deming"), table("mtcars_deming")


@pytest.fixture(autouse=True)
def no_pyplot():
    with headless():
        yield


def points(ax, layer=0):
    return np.asarray(ax.collections[layer].get_offsets())


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_line_its_band_and_its_points():
    ax = fitline.fit("dist ~ speed", CARS).plot()
    x, y = ax.lines[0].get_data()
    assert_allclose(y, np.polyval(np.polyfit(CARS.speed, CARS.dist, 1), x))
    # R: predict(lm(dist ~ speed, cars), data.frame(speed = 4), interval = "prediction")
    assert_allclose([line.get_ydata()[0] for line in ax.lines[1:]], [-34.49984, 30.80092], rtol=1e-6)
    assert set(map(tuple, points(ax))) == set(zip(CARS.speed, CARS.dist, strict=True))
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == (
        "speed",
        "dist",
        "dist = -17.58 + 3.932 speed",
    )


def test_both_lines_their_residuals_and_a_prediction():
    ax = fitline.fit("dist ~ speed", CARS).plot(both=True, residuals=True, at=30)
    back, means, mark = ax.lines[-3:]
    assert_allclose(back.get_xdata(), np.polyval(np.polyfit(CARS.dist, CARS.speed, 1), back.get_ydata()))
    assert_allclose([means.get_xydata()[0], mark.get_xydata()[0]], [[15.4, 42.98], [30, 100.39317]])
    vertical, horizontal = (np.diff(layer.get_segments(), axis=1)[:, 0] for layer in ax.collections[2:4])
    assert not vertical[:, 0].any() and not horizontal[:, 1].any()
    assert vertical[:, 1].all() and horizontal[:, 0].all()


def test_a_quintic_in_years_is_smooth():
    years = np.arange(1950.0, 2025)
    values = np.sin(years / 10)
    x, y = fitline.fit(years, values, degree=5).plot().lines[0].get_data()
    assert_allclose(y, np.polynomial.Polynomial.fit(years, values, 5)(x), atol=1e-11)


def test_dates_go_on_a_date_axis():
    data = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1200), "y": np.arange(1200) % 7})
    ax = fitline.fit("y ~ day", data).plot()
    assert "2021" in [tick.get_text() for tick in ax.get_xticklabels()]


def test_a_line_for_each_level():
    ax = fitline.fit("mpg ~ wt * C(cyl)", MTCARS).plot()
    assert legend(ax)[:3] == ["cyl = 4 (slope -5.647)", "cyl = 6 (slope -2.78)", "cyl = 8 (slope -2.192)"]
    for layer, (line, (_, own)) in enumerate(zip(ax.lines, MTCARS.groupby("cyl"), strict=True)):
        assert_allclose(line.get_ydata(), np.polyval(np.polyfit(own.wt, own.mpg, 1), line.get_xdata()))
        assert set(points(ax, layer)[:, 0]) == set(own.wt)
    means = fitline.fit("mpg ~ C(cyl)", MTCARS).plot().lines[0].get_ydata()
    assert_allclose(means, MTCARS.groupby("cyl").mpg.mean())


def test_added_variable_panels():
    axes = fitline.fit("mpg ~ wt + hp", MTCARS.assign(wt=MTCARS.wt * 1e90)).plot(kind="added-variable")
    for ax, own, other, unit in zip(axes, ("wt", "hp"), ("hp", "wt"), (1e90, 1), strict=True):
        for column, values in zip((own, "mpg"), (points(ax) / [unit, 1]).T, strict=True):
            left = MTCARS[column] - np.polyval(np.polyfit(MTCARS[other], MTCARS[column], 1), MTCARS[other])
            assert_allclose(np.sort(values), np.sort(left), atol=1e-10)


def test_a_logistic_curve():
    x, y = fitline.fit_logistic("am ~ wt", MTCARS).plot().lines[1].get_data()
    assert_allclose(y, 1 / (1 + np.exp(4.023970 * x - 12.040370)), rtol=1e-5)  # R's glm
    assert fitline.fit_logistic("am ~ wt + hp", MTCARS).plot(kind="fitted").get_xlabel() == "fitted log odds"


def test_many_rows_take_little_memory_and_keep_their_outlier():
    x, y = np.random.default_rng(0).normal(size=(2, 4_000_000))
    y[123] = 40
    m = fitline.fit(x, y)
    fitline.fit(x[:9000], y[:9000]).plot()
    tracemalloc.start()
    ax = m.plot()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes
    assert ax.images[0].get_array().sum() == len(x)
    assert points(ax)[:, 1].max() == pytest.approx(40, abs=0.2)


def test_plots_without_rows():
    m = fitline.fit("dist ~ speed", CARS).detach()
    assert m.plot(both=True).lines[0].get_xdata()[[0, -1]].tolist() == [4, 25]
    assert len(points(m.plot(data=CARS.head(5)))) == 5
    for draw in (
        lambda: m.plot(residuals=True),
        m.plot_diagnostics,
        fitline.fit("mpg ~ .", MTCARS).detach().plot,
    ):
        with pytest.raises(FitlineError, match="data="):
            draw()


def test_bad_plots_are_refused():
    several = fitline.fit("mpg ~ wt + hp", MTCARS)
    for options, cause in (
        ({"both": True}, "one predictor"),
        ({"ax": MTCARS}, "axes"),
        ({"level": 95}, "level"),
        ({"terms": "weight"}, "weight"),
        ({"kind": "violin"}, "added-variable"),
        ({"colors": ["red", "reddish"]}, "reddish"),
        ({"kind": "coefficients", "log_x": True}, "log_x= does not apply"),
    ):
        with pytest.raises(FitlineError, match=cause):
            several.plot(**options)


def test_diagnostic_panels_show_what_r_finds():
    case = next(
        c
        for c in ANSWERS.values()
        if c["model"] == "lm" and not c["options"] and "diagnostics" in c["answers"]
    )
    expected = case["answers"]["diagnostics"]
    residuals, quantiles, spread, leverage = fitline.fit(case["formula"], table(case)).plot_diagnostics()
    standardized = np.array(expected["standardized"])
    for ax, x, y in (
        (residuals, expected["fitted"], expected["residual"]),
        (spread, expected["fitted"], np.sqrt(np.abs(standardized))),
        (leverage, expected["leverage"], standardized),
    ):
        gaps = np.abs(points(ax)[:, None] - np.column_stack([x, y])).sum(axis=2)
        assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 1e-7
    normal = stats.norm.ppf((np.arange(len(standardized)) + 0.5) / len(standardized))
    assert_allclose(points(quantiles).T, [normal, np.sort(standardized)], atol=1e-8)


def test_logistic_leverage():
    m = fitline.fit_logistic("am ~ wt", MTCARS)
    p = m.predict(MTCARS)
    basis, _ = np.linalg.qr(np.column_stack([np.ones(32), MTCARS.wt]) * np.sqrt(p * (1 - p))[:, None])
    leverage = (basis**2).sum(axis=1)
    found, pearson = points(m.plot_diagnostics()[3]), (MTCARS.am - p) / np.sqrt(p * (1 - p) * (1 - leverage))
    assert_allclose(found.max(axis=0), [leverage.max(), pearson.max()], rtol=1e-7)


def test_saving_keeps_names_as_text(tmp_path):
    data = {"a_$b$": [1, 2, 4, 5], r"$\oops$": [1, 3, 2, 6], "_g": ["$a^$", "b", "$a^$", "b"]}
    ax = fitline.fit(r"`$\oops$` ~ `a_$b$` + _g", data).plot()
    assert legend(ax)[0].startswith("_g = $a^$ (")
    for name, start in (("p.png", b"\x89PNG"), ("p.SVG", b"<?xml"), ("p.pdf", b"%PDF")):
        save_figure(ax, tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    with pytest.raises(FitlineError, match=r"\.png, \.svg or \.pdf"):
        save_figure(ax, tmp_path / "p.jpg")
    with pytest.raises(FitlineError, match="also an input"):
        save_figure(ax, tmp_path / "p.png", [tmp_path / "p.png"])


def test_only_what_is_needed_is_imported(tmp_path):
    script = """if True:
        import sys, fitline
        from fitline.show.terminal import scatter
        m = fitline.fit([1, 2, 3, 4], [1, 3, 2, 5])
        str(m), str(m.explain()), scatter(m, 40, 10)
        assert not {"matplotlib", "jinja2"} & set(sys.modules)
        m.report("fit.html")
        assert "matplotlib.pyplot" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def coefficients(values, **keys):
    return pl.DataFrame({**keys, "n": 6, "coef_x": values, "se_x": 2.0})


def test_coefficients_by_group():
    (ax,) = plot_coefficients(coefficients([1.0, 5.0], store=["a", "$b"]), ["store"], over_time=False)
    reach = 2 * stats.t.ppf(0.975, 5)
    assert_allclose(ax.collections[0].get_segments()[1], [[5 - reach, 1], [5 + reach, 1]])
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["a", "$b"]
    with pytest.raises(FitlineError, match="nothing to plot"):
        plot_coefficients(coefficients([np.nan]), [], over_time=False)


@pytest.mark.parametrize("over_time", [False, True])
def test_many_coefficients_keep_their_spike(over_time):
    values = np.zeros(200_000)
    values[:9], values[77_777] = np.nan, 50
    (ax,) = plot_coefficients(coefficients(values), [], over_time=over_time)
    assert len(ax.lines[0].get_ydata()) <= 2000
    assert np.nanmax(ax.lines[0].get_ydata()) == 50


def test_coefficients_over_time_by_group():
    days = np.datetime64("1970-01-03") + np.array([1, 1, 0, 0])
    (ax,) = plot_coefficients(
        coefficients([1.0, 2, 3, 4], g=list("abab"), day=days), ["g", "day"], over_time=True
    )
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[2, 3], [3, 1]], [[2, 4], [3, 2]]]
    assert legend(ax) == ["a", "b"]


def test_the_terminal_scatter():
    m = fitline.fit("`高\x1b` ~ x", {"x": [0, 5, 10], "高\x1b": [0, 9, 4]})
    lines = scatter(m, 30, 9)
    assert len(lines) == 9 and max(map(width_of, lines)) == 30
    assert lines[0] == "高\\x1b"
    assert lines[1] == "9 ┤" + " " * 13 + "∘"
    assert lines[6].startswith("0 ┤∘")
    assert lines[-1].split() == ["0", "x", "10"]
    assert any("\u2800" < char <= "\u28ff" for char in "".join(lines))
    assert (
        scatter(m, 8, 9)
        is scatter(m.detach(), 30, 9)
        is scatter(fitline.fit("mpg ~ .", MTCARS), 80, 20)
        is None
    )


def test_each_effect_lies_over_its_partial_residuals():
    weight, power = fitline.fit("mpg ~ wt + log(hp)", MTCARS).plot()
    columns = np.column_stack([np.ones(32), MTCARS.wt, np.log(MTCARS.hp)])
    (a, b, c), *_ = np.linalg.lstsq(columns, MTCARS.mpg)
    x, y = power.lines[0].get_data()
    assert (power.get_xlabel(), x[0], x[-1]) == ("hp", 52, 335)
    assert_allclose(y, a + b * MTCARS.wt.mean() + c * np.log(x))
    adjusted = MTCARS.mpg - c * np.log(MTCARS.hp / MTCARS.hp.mean())
    assert_allclose(np.unique(points(weight)[:, 1]), np.unique(adjusted))
    assert fitline.fit("mpg ~ .", MTCARS).plot(terms="wt").get_xlabel() == "wt"


def test_original_units_bands_and_colours():
    m = fitline.fit("log(mpg) ~ log(hp)", MTCARS)
    ax = m.plot(scale="original", bands="prediction", colors="red")
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.lines[0].get_color()) == ("hp", "mpg", "red")
    assert len(ax.collections) == 1 and points(ax)[:, 1].max() == pytest.approx(33.9)
    expected = m.predict_interval({"hp": ax.lines[0].get_xdata()}, scale="original")
    assert_allclose([line.get_ydata() for line in ax.lines], expected["fit", "lower", "upper"].to_numpy().T)


def test_counts_are_drawn_at_one_exposure():
    data = {"x": [1, 2, 3, 4], "n": [2, 9, 6, 40], "t": [1, 3, 1, 5]}
    ax = fitline.fit_glm("n ~ x", data, exposure="t").plot()
    assert_allclose(points(ax)[:, 1], np.array([2, 3, 6, 8]) * 2.5)


def test_doses_get_a_log_axis_and_known_errors_get_bars():
    dose = np.array([0, 0.01, 0.1, 1, 10, 100])
    data = {"dose": dose, "y": 9 / (1 + dose) + [0.1, -0.1, 0.2, 0, 0.1, 0], "s": np.arange(1, 7) / 20}
    m = fitline.fit_curve("y ~ a / (1 + dose / k)", data, sigma="s")
    ax = m.plot()
    assert (ax.get_xscale(), m.plot(log_x=False).get_xscale()) == ("symlog", "linear")
    assert (ax.lines[0].get_xdata() < 0.1).sum() > 100
    bars = np.array(ax.collections[1].get_segments())
    assert_allclose(bars[:, :, 1].T, [data["y"] - data["s"], data["y"] + data["s"]])


def test_a_robust_fit_shows_its_outliers_beside_least_squares():
    x, y = np.arange(20.0), np.r_[np.arange(18) + np.sin(np.arange(18)), -30, -35]
    ax = fitline.fit_robust(x, y).plot(bands="none")
    rings, _, plain = ax.lines
    assert rings.get_xydata().tolist() == [[18, -30], [19, -35]]
    assert_allclose(plain.get_ydata(), np.polyval(np.polyfit(x, y, 1), plain.get_xdata()))


def test_a_curve_for_each_quantile_or_class():
    m = fitline.fit_quantile("dist ~ speed", CARS, q=[0.25, 0.75])
    ax = m.plot()
    assert legend(ax)[1:3] == ["q = 0.25 (slope 3.385)", "q = 0.75 (slope 4.4)"]  # R's rq
    assert_allclose([line.get_ydata() for line in ax.lines], m.predict(ax.lines[0].get_xdata()).T)
    ax = fitline.fit_logistic("size ~ wt", MTCARS.assign(size="c" + MTCARS.cyl.astype(str))).plot()
    assert len(ax.lines) == 6  # the observed shares, and then the curves
    for lines in (ax.lines[:3], ax.lines[3:]):
        assert_allclose(sum(line.get_ydata() for line in lines), 1)


def test_fixed_effects_and_an_event_study():
    unit, period = np.divmod(np.arange(60), 5)
    data = pd.DataFrame({"unit": unit, "period": period, "treated": unit % 2, "x": np.sin(np.arange(60.0))})
    data["y"] = 100 * unit + 2 * data.x + data.treated * period**2 + np.cos(np.arange(60.0) ** 2)
    m = fitline.fit("y ~ treated:C(period, base=2) + x | unit + period", data)
    events, slope = m.plot()
    assert [tick.get_text() for tick in events.get_xticklabels()] == list("01234")
    assert_allclose(events.lines[0].get_ydata(), [m[f"treated:period[{at}]"].coef for at in range(5)])
    assert events.lines[1].get_xydata().tolist() == [[2, 0]]
    x, y = points(slope).T
    assert_allclose(np.polyfit(x, y, 1)[0], m["x"].coef)
    assert np.std(y - m["x"].coef * x) == pytest.approx(m.residuals().std())


def test_legends_stay_within_a_callers_axes():
    from matplotlib.figure import Figure

    figure = Figure((7, 5))
    for ax in figure.subplots(2, 2).flat:
        fitline.fit("mpg ~ wt * C(cyl)", MTCARS).plot(ax)
    figure.draw_without_rendering()
    for ax in figure.axes:
        assert ax.bbox.count_contains(ax.get_legend().get_window_extent().corners()) == 4
        assert ax.title.get_window_extent().width < 1.2 * ax.bbox.width


def test_a_crowd_is_no_paler_than_a_stray_row():
    ax = fitline.fit(*np.random.default_rng(0).normal(size=(2, 50_000))).plot()
    (image,), strays = ax.images, ax.collections[0].get_facecolors()
    assert image.to_rgba(image.get_array().compressed())[:, 0].max() <= np.median(strays[:, 0])


def test_collinear_predictors_have_no_panel_and_spoil_no_other():
    with pytest.warns(fitline.FitlineWarning):
        nested = fitline.fit("mpg ~ wt + C(cyl) + twice", MTCARS.assign(twice=2 * MTCARS.cyl))
    ax = nested.plot()
    assert ax.get_xlabel() == "wt" and ax.get_title() == "slope -3.206"  # R: lm(mpg ~ wt + factor(cyl))
