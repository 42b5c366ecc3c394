"""What R is asked. `ask` lists the answers wanted besides those that every fit gets."""

import random


def case(model, dataset, formula, *ask, options=None, **details):
    return {
        "model": model,
        "dataset": dataset,
        "formula": formula,
        "options": options or {},
        "ask": ask,
    } | details


def lm(*arguments, **details):
    return case("lm", *arguments, **details)


def glm(*arguments, **details):
    return case("glm", *arguments, **details)


def hypothesis(text, *equations):
    """Each equation is spelled out again for R, as (multipliers by name, right side)."""
    return {"text": text, "equations": [{"left": left, "right": right} for left, right in equations]}


def variants(name, base, **options_by_suffix):
    return {
        f"{name}_{suffix}": base | {"options": base["options"] | options}
        for suffix, options in options_by_suffix.items()
    }


def also_weighted(name, base, weights, **options_by_suffix):
    weighted = base | {"options": {"weights": weights}}
    return variants(name, base, **options_by_suffix) | variants(
        f"{name}_weighted", weighted, **options_by_suffix
    )


HC = {f"hc{kind}": {"cov": f"HC{kind}"} for kind in range(4)}
CLUSTERS = {"cluster": {"cluster": "firm"}, "two_way": {"cluster": ["firm", "year"]}}
NEWEY_WEST = {f"hac{lags}": {"cov": "HAC", "lags": lags} for lags in (1, 4)}

DUNCAN_HYPOTHESES = [
    hypothesis("income = education", ({"income": 1, "education": -1}, 0)),
    hypothesis("type[prof] = 0, type[wc]", ({"type[prof]": 1}, 0), ({"type[wc]": 1}, 0)),
    hypothesis(
        "2*income + education = 1.5, Intercept = 0",
        ({"income": 2, "education": 1}, 1.5),
        ({"Intercept": 1}, 0),
    ),
]
DUNCAN = lm("carData/Duncan", "prestige ~ income + education + type", hypotheses=DUNCAN_HYPOTHESES)
GRUNFELD = lm(
    "plm/Grunfeld",
    "inv ~ value + capital",
    derived={"precision": "1000 / value"},
    hypotheses=[hypothesis("value = capital", ({"value": 1, "capital": -1}, 0))],
)
PETERSEN = lm("sandwich/PetersenCL", "y ~ x", derived={"precision": "1 + firm % 3 + year / 10"})
INVESTMENT = lm("sandwich/Investment", "RealInv ~ RealGNP + RealInt", derived={"precision": "1 / Price"})
INFERT = glm(
    "datasets/infert",
    "case ~ spontaneous + induced + age + education",
    hypotheses=[hypothesis("spontaneous = induced", ({"spontaneous": 1, "induced": -1}, 0))],
)
ADMISSIONS = glm("datasets/UCBAdmissions", "Admit ~ Gender + Dept", options={"counts": "Freq"})
MANUAL = {"manual": "am == 1"}
FIRTH = {"firth": True}

LEAST_SQUARES = {
    "cars": lm("datasets/cars", "dist ~ speed", "anova", "diagnostics", "checks"),
    "cars_no_intercept": lm("datasets/cars", "dist ~ 0 + speed", "anova"),
    "cars_weighted": lm(
        "datasets/cars",
        "dist ~ speed + I(speed^2)",
        "anova",
        "diagnostics",
        options={"weights": "precision"},
        derived={"precision": "1 / speed"},
        smaller="dist ~ speed",
    ),
    "cars_zero_weights": lm(
        "datasets/cars", "dist ~ speed", options={"weights": "precision"}, derived={"precision": "speed % 4"}
    ),
    "cars_counts": lm(
        "datasets/cars",
        "dist ~ speed",
        "anova",
        options={"counts": "times"},
        derived={"times": "1 + speed % 3"},
    ),
    "mtcars": lm(
        "datasets/mtcars",
        "mpg ~ wt + hp + disp + qsec",
        "anova",
        "vif",
        "diagnostics",
        "checks",
        smaller="mpg ~ wt + hp",
    ),
    "mtcars_boolean": lm("datasets/mtcars", "mpg ~ wt * manual + C(cyl)", "anova", derived=MANUAL),
    "mtcars_aliased": lm(
        "datasets/mtcars", "mpg ~ gear + carb + total + wt", derived={"total": "gear + carb"}
    ),
    "mtcars_crossed": lm("datasets/mtcars", "mpg ~ (wt + hp + qsec)^2 - hp:qsec", "anova"),
    "mtcars_arithmetic": lm("datasets/mtcars", "I(100 / mpg) ~ I(hp / wt) + sqrt(disp) + log2(wt)"),
    "iris": lm("datasets/iris", "Sepal.Length ~ Petal.Length * Species", "anova"),
    "iris_no_intercept": lm("datasets/iris", "Sepal.Length ~ 0 + Species + Species:Petal.Length", "anova"),
    "iris_base": lm("datasets/iris", 'Sepal.Width ~ C(Species, base="versicolor") + Petal.Width'),
    "airquality": lm("datasets/airquality", "log(Ozone) ~ Solar.R + Wind + Temp + C(Month)", "anova", "vif"),
    "airquality_may": lm("datasets/airquality", "Ozone ~ Solar.R + Wind", "diagnostics", rows="Month == 5"),
    "warpbreaks": lm("datasets/warpbreaks", "breaks ~ wool * tension", "anova", smaller="breaks ~ tension"),
    "warpbreaks_nested": lm("datasets/warpbreaks", "breaks ~ wool + wool:tension", "anova"),
    "warpbreaks_cells": lm("datasets/warpbreaks", "breaks ~ 0 + wool:tension"),
    "warpbreaks_cells_aliased": lm("datasets/warpbreaks", "breaks ~ wool:tension"),
    "warpbreaks_no_intercept": lm("datasets/warpbreaks", "breaks ~ wool * tension - 1"),
    "npk_confounded": lm("datasets/npk", "yield ~ C(block) + C(N) * C(P) * C(K)"),
    "toothgrowth": lm("datasets/ToothGrowth", "len ~ poly(dose, 2) * supp", "anova"),
    "trees": lm("datasets/trees", "log(Volume) ~ log(Girth) + log(Height)", "checks"),
    "swiss": lm("datasets/swiss", "Fertility ~ .", "anova", "vif", "checks"),
    "women": lm("datasets/women", "weight ~ poly(height, 3)", "anova"),
    "whiteside": lm("MASS/whiteside", "Gas ~ Insul + Insul:Temp"),
    "prestige": lm(
        "carData/Prestige", "prestige ~ education + log(income) + women + type", "anova", "vif", "checks"
    ),
    "salaries": lm("carData/Salaries", "salary ~ rank * discipline + sex * yrs.service", "anova"),
    "penguins": lm("palmerpenguins/penguins", "body_mass_g ~ flipper_length_mm + species * sex", "anova"),
    "schools_weighted": lm(
        "AER/CASchools",
        "math ~ log(income) + english + grades",
        "anova",
        "vif",
        options={"weights": "students"},
    ),
    "duncan": DUNCAN | {"ask": ("anova", "vif", "diagnostics", "checks"), "smaller": "prestige ~ income"},
    "flights": lm("nycflights13/flights", "arr_delay ~ dep_delay + distance + carrier + origin", "anova"),
    **{f"anscombe{i}": lm("datasets/anscombe", f"y{i} ~ x{i}", "diagnostics", "checks") for i in (1, 2, 3)},
}
ROBUST = {
    **also_weighted("duncan", DUNCAN, "education", **HC),
    **also_weighted("grunfeld", GRUNFELD, "precision", **CLUSTERS),
    **also_weighted("petersen", PETERSEN, "precision", **CLUSTERS),
    **also_weighted("investment", INVESTMENT, "precision", **NEWEY_WEST),
    **variants("cars_counts", LEAST_SQUARES["cars_counts"] | {"ask": ()}, **HC),
    "penguins_cluster": lm(
        "palmerpenguins/penguins", "body_mass_g ~ flipper_length_mm", options={"cluster": "island"}
    ),
}
LOGISTIC = {
    "mtcars_logistic": glm("datasets/mtcars", "manual ~ wt + hp", derived=MANUAL, smaller="manual ~ wt"),
    "mroz": glm(
        "carData/Mroz", "lfp ~ k5 + k618 + age + wc + hc + lwg + inc", "vif", smaller="lfp ~ k5 + age"
    ),
    "titanic": glm("carData/TitanicSurvival", "survived ~ age + sex * passengerClass"),
    "birthwt": glm("MASS/birthwt", "low ~ poly(age, 2) + log(lwt) + C(race) + smoke"),
    "birthwt_no_intercept": glm("MASS/birthwt", "low ~ 0 + C(race) + lwt"),
    "admissions": ADMISSIONS,
    "infert": INFERT,
    **variants("admissions", ADMISSIONS, hc1=HC["hc1"], hc3=HC["hc3"]),
    **variants("infert", INFERT, **HC, cluster={"cluster": "stratum"}),
    "firth_ordinary": case("firth", "MASS/birthwt", "low ~ age + lwt + C(race) + smoke", options=FIRTH),
    "firth_separated": case(
        "firth",
        "datasets/iris",
        "setosa ~ Petal.Length",
        options=FIRTH,
        derived={"setosa": "Species == 'setosa'"},
    ),
    "firth_quasi_separated": case("firth", "datasets/mtcars", "am ~ C(gear) + mpg", options=FIRTH),
}
LINES = {
    "cars_press": case("press", "datasets/cars", "dist ~ speed", degrees=list(range(1, 7))),
    "women_press": case("press", "datasets/women", "weight ~ height", degrees=list(range(1, 7))),
    "cars_calibration": case("calibration", "datasets/cars", "dist ~ speed", y0=100),
    "mtcars_calibration": case("calibration", "datasets/mtcars", "mpg ~ wt", y0=25),
    "cars_deming": case("deming", "datasets/cars", "dist ~ speed", ratios=[1, 4, 0.25]),
    "mtcars_deming": case("deming", "datasets/mtcars", "mpg ~ wt", ratios=[1, 30]),
}
CASES = LEAST_SQUARES | ROBUST | LOGISTIC | LINES


def coding_formulas(count=250):
    """The classic traps of term order and contrasts, then seeded mixtures of every operator."""
    rng = random.Random(0)

    def terms(depth):
        if depth == 0 or rng.random() < 0.15:
            return rng.choice(["x", "z", "g", "h", "k", "flag", "log(w)"])
        left, right = terms(depth - 1), terms(depth - 1)
        sign = rng.choice([" + ", " + ", " + ", ":", ":", " * ", " - ", "^"])
        if sign == " - ":  # only a term that is there can be removed
            return f"({left} * {right} - {left})"
        return f"({left} + {right})^2" if sign == "^" else f"({left}{sign}{right})"

    classic = [
        *("g * h", "g + g:h", "g:h", "h + g:h", "x:g", "x + x:g", "g + x:g", "x:g + g", "x + g", "g:h + g:k"),
        *("x:z + x:g", "g * h * k - g:h", "(x + z):(g + h)", "(g + h + k)^3", "poly(x, 3) * h", "x:g + h"),
        *("I(x^2) + x", "I(x * z) + x:g", "poly(x, 2):poly(z, 2)", 'C(g, base = "b") * x', "flag * x"),
    ]
    mixed = [f"{rng.choice(['', '', '0 + '])}{terms(2)} + {terms(2)} + {terms(0)}" for _ in range(count)]
    return [f"~ {right}" for right in (*classic, *(f"{right} - 1" for right in classic), *mixed)]
