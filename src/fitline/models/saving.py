"""Fits as JSON documents, and those as files. docs/saved-models.md describes the format."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fitline.errors import FitlineError, ModelFileError
from fitline.estimators.glm.logistic import Converged
from fitline.estimators.ridge import RidgeSolution
from fitline.fields import Fields
from fitline.inference.auc import Auc
from fitline.inference.estimates import Covariance
from fitline.inference.linear import DegreeTrial
from fitline.models.fit import Fit
from fitline.models.linear import LinearFit
from fitline.models.logistic import LogisticFit
from fitline.moments.saved import design_document, moments_document, read_design, read_moments
from fitline.moments.solution import Solution
from fitline.output import path_text, whole_file

VERSION = 2
MAX_BYTES = 1 << 30


def save(fit: Fit, path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in to_document(fit).items()
    )
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    with whole_file(path, inputs=inputs) as temporary:
        temporary.write_text(text, encoding="ascii")


def load(path: str | os.PathLike[str]) -> LinearFit | LogisticFit:
    """Open a saved fit. The file is only ever read as data."""
    path = path_text(path)
    try:
        with Path(path).expanduser().open("rb") as file:
            text = file.read(64)
            if not text.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
                raise ModelFileError("it is not a saved fitline model. Make one with save() or --save")
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise ModelFileError(f"it is larger than any model can be ({MAX_BYTES >> 30} GB)")
            text += file.read()
        return from_document(json.loads(text))
    except OSError as error:
        reason = error.strerror or str(error)
    except FitlineError as error:
        reason = str(error).rstrip(".")
    except (ValueError, RecursionError) as error:
        reason = f"it is cut off or is not JSON ({error})"
    raise ModelFileError(f"Cannot open the model {path!r}: {reason}.")


def to_document(fit: Fit) -> dict[str, Any]:
    solution, covariance = fit.solution, fit.chosen_covariance
    document = {
        "format": "fitline",
        "version": VERSION,
        "model": fit.MODEL,
        **design_document(fit.design),
        "named": fit.named,
        "coefficients": dict(zip(fit.names, map(_finite, fit.coef.tolist()), strict=True)),
        "ridge": None,
        "covariance": None,
    }
    if isinstance(solution, RidgeSolution):
        document["ridge"] = {"penalty": solution.penalty, "auto": solution.asked == "auto"}
    elif covariance is not None and covariance.label != "classical":
        spread = covariance.spread.tolist() if isinstance(covariance.spread, np.ndarray) else None
        document["covariance"] = {
            "label": covariance.label,
            "df": covariance.df,
            "lags": covariance.lags,
            "notes": list(covariance.notes),
            "spread": spread,
        }
    if isinstance(fit, LinearFit):
        document["degree_trials"] = [trial._asdict() for trial in fit.degree_trials]
    if isinstance(fit, LogisticFit):
        document["logistic"] = {
            "deviance": fit.deviance,
            "firth": fit.converged.firth,
            "auc": _finite(fit.auc),
            "auc_error": _finite(fit.auc_error),
            "data": moments_document(fit.converged.data),
        }
    return document | {"moments": moments_document(solution.moments)}


def from_document(document: Any) -> LinearFit | LogisticFit:
    if not isinstance(document, dict) or document.get("format") != "fitline":
        raise ModelFileError("it is not a saved fitline model. Make one with save() or --save")
    fields = Fields(document)
    if (version := fields.count("version", 1)) > VERSION:
        raise ModelFileError(
            f"it has format {version}, and this fitline reads up to {VERSION}. Upgrade fitline"
        )
    with np.errstate(all="ignore"):
        solution = _read_solution(fields)
    named = fields.get("named", bool)
    covariance = (
        _read_covariance(fields.part("covariance"), solution.rank) if fields.has("covariance") else None
    )
    if fields.choice("model", LinearFit.MODEL, LogisticFit.MODEL) == LinearFit.MODEL:
        trials = (
            DegreeTrial(part.count("degree"), part.number("loo_rmse"))
            for part in fields.parts("degree_trials")
        )
        return LinearFit(solution, None, named, covariance, tuple(trials))
    own = fields.part("logistic")
    data = read_moments(own.part("data"), solution.moments.design)
    own.require(data.levels == solution.moments.levels, "data", "have the model's levels")
    converged = Converged(solution, data, own.number("deviance", 0.0), own.get("firth", bool))
    auc = Auc(own.number_or("auc", math.nan), own.number_or("auc_error", math.nan))
    return LogisticFit(converged, None, named, covariance, auc)


def _read_solution(fields: Fields) -> Solution:
    moments = read_moments(fields.part("moments"), read_design(fields))
    if fields.has("ridge"):
        ridge = fields.part("ridge")
        solution: Solution = RidgeSolution(
            moments, ridge.number("penalty", 0.0), auto=ridge.get("auto", bool)
        )
    else:
        solution = Solution(moments)
    # The coefficients are saved for people to read, and solving for them again shows up a damaged file.
    stored = fields.part("coefficients")
    agree = list(fields.get("coefficients", dict)) == list(solution.selection.names) and solution.rank > 0
    if agree:
        expected = [
            stored.number(name) if stored.has(name) else math.nan for name in solution.selection.names
        ]
        leeway = max(1e-9, 10 * solution.error) * np.fmax(np.abs(solution.coef), solution.stderr)
        missed = np.abs(solution.coef - expected) > leeway
        agree = not missed.any() and (np.isnan(expected) == ~np.isfinite(solution.coef)).all()
    fields.require(agree, "coefficients", "follow from the moments, so the file has been edited or damaged")
    return solution


def _read_covariance(fields: Fields, rank: int) -> Covariance:
    spread = fields.numbers("spread", (rank, rank)) if fields.has("spread") else math.nan
    lags = fields.count("lags") if fields.has("lags") else None
    label = fields.choice("label", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster")
    return Covariance(label, spread, fields.count("df"), fields.texts("notes"), lags)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
