"""Fits as JSON documents, and those as files. docs/saved-models.md describes the format."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fitline.errors import FitlineError, ModelFileError
from fitline.estimators.covariance import Covariance
from fitline.estimators.result import Result, finite_or_null
from fitline.estimators.smearing import Smearing
from fitline.fields import Fields
from fitline.moments.saved import design_document, read_design
from fitline.output import path_text, whole_file

VERSION = 2
MAX_BYTES = 1 << 30

# For each `Result.MODEL`, its module under `estimators` and its class. A module is imported only when needed.
MODELS = {
    "curve": ("curve.result", "CurveResult"),
    "figures": ("summary_figures", "BareLine"),
    "linear": ("linear", "LinearResult"),
    "panel": ("panel_results", "PanelResult"),
    "absorbed-poisson": ("absorbed.poisson_result", "PoissonResult"),
    "two-stage": ("two_stage", "TwoStageResult"),
    "lasso": ("lasso.result", "LassoResult"),
    "wide_ridge": ("wide.ridge", "WideRidgeResult"),
    "glm": ("glm.result", "GlmResult"),
    "logistic": ("glm.logistic", "LogisticResult"),
    "multinomial": ("glm.multinomial.result", "MultinomialResult"),
    "quantile": ("quantile.result", "QuantileResult"),
    "robust": ("robust.result", "RobustResult"),
}


def save(result: Result, path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}"
        for key, value in to_document(result).items()
    )
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    with whole_file(path, inputs=inputs) as temporary:
        temporary.write_text(text, encoding="ascii")


def load(path: str | os.PathLike[str]) -> Result:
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
    except OverflowError:
        reason = "its numbers are too large for any fit, so it has been edited or damaged"
    except (ValueError, RecursionError) as error:
        reason = f"it is cut off or is not JSON ({error})"
    raise ModelFileError(f"Cannot open the model {path!r}: {reason}.")


def to_document(result: Result) -> dict[str, Any]:
    smearing = result.smearing
    return {
        "format": "fitline",
        "version": VERSION,
        "model": result.MODEL,
        **design_document(result.design),
        "named": result.named,
        "coefficients": dict(zip(result.names, map(finite_or_null, result.coef.tolist()), strict=True)),
        "covariance": result.robust and result.robust.document(),
        "smearing": smearing and {name: finite_or_null(value) for name, value in smearing._asdict().items()},
        **result.document(),
    }


def from_document(document: Any) -> Result:
    if not isinstance(document, dict) or document.get("format") != "fitline":
        raise ModelFileError("it is not a saved fitline model. Make one with save() or --save")
    fields = Fields(document)
    if (version := fields.count("version", 1)) > VERSION:
        raise ModelFileError(
            f"it has format {version}, and this fitline reads up to {VERSION}. Upgrade fitline"
        )
    module, name = MODELS[fields.choice("model", *MODELS)]
    model: type[Result] = getattr(import_module(f"fitline.estimators.{module}"), name)
    with np.errstate(all="ignore"):
        result = model.from_document(fields, read_design(fields))
        _require_same_coefficients(result, fields)
    result.named = fields.get("named", bool)
    if version > 1 and fields.has("smearing"):
        part = fields.part("smearing")
        result.saved_smearing = Smearing(
            part.number_or("shift", math.nan, least=-math.inf), part.number_or("variance", math.nan)
        )
    if not fields.has("covariance"):
        return result
    fields.require(result.classical is not None, "covariance", "be null for a fit with no standard errors")
    return result.with_robust(Covariance.read(fields.part("covariance"), len(result.loadings)))


def _require_same_coefficients(result: Result, fields: Fields) -> None:
    """The coefficients are saved for people to read, and working them out again shows up a damaged file."""
    stored, coef = fields.part("coefficients"), result.coef
    agree = list(fields.get("coefficients", dict)) == result.names and (
        result.design.plan.absorbed or not np.isnan(coef).all()
    )
    if agree:
        expected = [stored.number(name) if stored.has(name) else math.nan for name in result.names]
        leeway = max(1e-9, 10.0 ** (1 - result.digits)) * np.fmax(np.abs(coef), result.stderr)
        agree = (
            not (np.abs(coef - expected) > leeway).any() and (np.isnan(expected) == ~np.isfinite(coef)).all()
        )
    fields.require(agree, "coefficients", "follow from the moments, so the file has been edited or damaged")
