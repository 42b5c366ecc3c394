"""What `fitline fit` can print under a single fit's summary."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from fitline.cli.flags import Flags, listed_values, number_or_text, option, switch

EXTRAS = Flags(
    anova=option("Add a sequential (1) or type II ANOVA table.", "[1|2]", int, is_flag=False, flag_value=1),
    test=option("Test a whole term, or a hypothesis such as 'a = b, c = 0'.", "TEXT", multiple=True),
    compare=option(
        "Test against this smaller model, on the same rows. Repeat it for more.", "FORMULA", multiple=True
    ),
    vif=switch("Add the variance inflation factors."),
    estimate=option(
        "Add a function of the coefficients, such as 'a + b', with its interval.", "TEXT", multiple=True
    ),
    effects=switch("Add each predictor's average effect."),
    effects_by=option("Add the effects within each value of this column.", "COL"),
    means=option("Add the adjusted mean at each level of this factor.", "COL"),
    pairwise=switch("With --means, give the differences between levels."),
    hold=option(
        "With --effects or --means, give a predictor this value.",
        "NAME=VALUE",
        multiple=True,
        callback=listed_values,
    ),
    score=option("Score the predictions for this file's rows.", "FILE"),
    cross_validate=option("Score the predictions over this many folds, or 'loo'.", "FOLDS", number_or_text),
    profile=switch("Add a curve's profile intervals."),
    lack_of_fit=switch("Test the fit against the scatter of the replicates."),
    detection_limit=switch("Add the limits of detection and quantitation."),
    recovery=switch("Add each standard's back-calculated recovery."),
    both=switch("Add the line of x on y, also to the plot."),
    deming=option(
        "Add the line for errors in both, also to the plot; give var(y error) / var(x error).", "RATIO", float
    ),
    mse_of=option("Split the mean squared error of another line.", "SLOPE INTERCEPT", float, nargs=2),
    at=option("Predict at this x, and mark it on the plot; repeat it for more.", "X", multiple=True),
)


def extras(
    model: Any, fitted: Callable[[str], Any], asked: dict[str, Any], flags: dict[str, Any]
) -> Iterator[tuple[str, Any]]:
    """Each under its name in `--json`. `fitted` fits another formula to the same data."""
    from fitline.cli.points import predictions_at

    level, scale = flags["level"], flags["scale"]
    answers = {"at": asked.get("hold"), "scale": scale, "level": level}
    if "both" in asked:
        yield "reverse", model.reverse()
    if "deming" in asked:
        yield "deming", model.deming(asked["deming"], level=level)
    if "mse_of" in asked:
        yield "mse_of", model.mse_of(*asked["mse_of"])
    if "at" in asked:
        yield "prediction", predictions_at(model, asked["at"], flags)
    if "anova" in asked:
        yield "anova", model.anova(asked["anova"])
    if "vif" in asked:
        yield "vif", model.vif()
    if "test" in asked:
        yield "tests", [model.test(hypothesis) for hypothesis in asked["test"]]
    if "compare" in asked:
        yield "comparison", _compared([*map(fitted, asked["compare"]), model])
    if "estimate" in asked:
        yield "estimates", model.estimate(asked["estimate"], level=level)
    if "effects" in asked or "effects_by" in asked:
        yield "effects", model.effects(asked.get("effects_by"), **answers)
    if "means" in asked:
        yield "means", model.means(asked["means"], "pairwise" in asked, **answers)
    if "profile" in asked:
        from fitline.show.frames import whole_frame

        lower, upper = model.conf_int(level, method="profile").T
        yield "profile", whole_frame({"name": model.names, "lower": lower, "upper": upper})
    for name in ("lack_of_fit", "detection_limit", "recovery"):
        if name in asked:
            yield name, getattr(model, name)()
    if "score" in asked:
        yield "score", model.score(asked["score"], scale=scale)
    if "cross_validate" in asked:
        yield (
            "cross_validation",
            model.cross_validate(asked["cross_validate"], seed=flags["seed"] or 0, scale=scale),
        )


def _compared(fits: list[Any]) -> Any:
    """A smaller model may have more complete rows than the last, so it is fitted again to the last one's."""
    import fitline
    from fitline.inference.robust import Sandwich
    from fitline.models.kinds import fit_of
    from fitline.moments.subset import used_by

    last = fits[-1].result

    def on_common_rows(fit: Any) -> Any:
        if fit.n == last.n:
            return fit
        source = used_by(last.rows())
        result = fit.result.refitted(source, fit.result.design)
        return fit_of(
            Sandwich(last.robust.label, last.robust.lags).applied(result, source) if last.robust else result
        )

    return fitline.compare(*map(on_common_rows, fits))
