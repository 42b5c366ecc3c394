"""A script: fits in forked workers, before and after polars has started its threads here."""

import faulthandler
import multiprocessing

import numpy as np
import pandas as pd
import polars as pl

import fitline

x = np.arange(30_000.0)
frame = pd.DataFrame({"x": x, "y": 2 * x, "k": x % 7 / 8, "g": ["a", "b"] * 15_000, "text": x.astype(str)})
frame.to_csv("t.csv")
frame.to_parquet("t.parquet")
frame.to_json("t.jsonl", orient="records", lines=True)
frame[:9].to_excel("t.xlsx")

JOBS = [
    *(
        lambda suffix=suffix: fitline.fit("y ~ x", f"t.{suffix}").slope
        for suffix in ("csv", "parquet", "jsonl", "xlsx")
    ),
    *(
        lambda text=text: fitline.fit(text, frame).coef[1]
        for text in ("y ~ x + C(k)", "y ~ x + g", "y ~ I(text)")
    ),
    *(lambda by=by: fitline.fit_groups("y ~ x", frame, by=by)["coef_x"][0] for by in ("g", "k", ["g", "k"])),
    lambda: fitline.fit_rolling(x, 2 * x, window=9, by=list(frame.g))["coef_x"][-1],
    lambda: fitline.fit_rolling(x, 2 * x, window=9, by=frame.k.to_numpy())["coef_x"][-1],
    lambda: fitline.fit_groups(x, 2 * x, by=np.where(x > 9, x % 3, np.nan))["coef_x"][0],
    lambda: fitline.fit_groups(x, 2 * x, by=[x % 2, x.astype(int) % 3])["coef_x"][0],
    lambda: fitline.fit_rolling(x, 2 * x, window="9d", on=x.astype("M8[D]"))["coef_x"][-1],
    lambda: fitline.fit_many(x, 2 * x[:, None])["coef_x"][0],
    lambda: fitline.fit("y ~ x", frame, cluster="g").slope,
    lambda: fitline.fit(x, 2 * x).table()["coef"][1],
]


def attempt(number):
    faulthandler.dump_traceback_later(90)
    try:
        return str(JOBS[number]())
    except fitline.FitlineError as error:
        return "spawn" if "spawn" in str(error) else str(error)


for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*sorted(set(pool.map_async(attempt, range(len(JOBS))).get(100))))
    pl.read_csv("t.csv")
