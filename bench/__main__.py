"""Run the benchmarks: `python -m bench [TEXT ...]` runs the jobs whose group or name holds any of the texts.

The text "headlines" runs the jobs of the chart in docs/performance.md.
"""

from __future__ import annotations

import importlib
import logging
import os
import sys

from bench import chart
from bench.harness import Result, run

GROUPS = (
    *("core", "files", "inference", "many", "glm", "curves", "robust", "panels", "lasso"),
    *("sklearn_classes", "doors", "verbs", "startup", "cluster"),
)


def duration(seconds: float) -> str:
    unit, size = next(
        (unit, size) for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= size
    )
    return f"{seconds / (size or 1e-9):.3g} {unit}"


def cells(result: Result) -> list[str]:
    job, contest = result.job, ["none", "", "", ""]
    if result.peer:
        goal = f"{job.goal:g}" + ("" if result.ratio >= job.goal else " (missed)")
        contest = [result.peer, duration(result.peer_seconds), f"{result.ratio:.2f}", goal]
    return [job.name, duration(result.seconds), *contest, f"{result.megabytes:.0f}"]


def main(texts: list[str]) -> int:
    # Timings in this process are of a warm library; the start-up jobs cover the cold one.
    os.environ["FITLINE_JIT"] = "always"
    logging.disable(logging.INFO)  # one peer turns on the chatter of another, which slows it
    failed, results = False, {}
    print("| job | fitline | fastest peer | its time | ratio | goal | MB |\n|---|--:|---|--:|--:|--:|--:|")
    for group in GROUPS:
        module = importlib.import_module(f"bench.{group}")
        for name, limit, measure in getattr(module, "WAITS", ()):
            if not texts or any(text == group or text in name for text in texts):
                seconds = measure()
                goal = f"under {limit} s" + ("" if seconds < limit else " (missed)")
                print(f"| {name} | {duration(seconds)} | none | | | {goal} | |", flush=True)
        for job in module.JOBS:
            is_headline = "headlines" in texts and job.name in chart.HEADLINES
            if texts and not (is_headline or any(text == group or text in job.name for text in texts)):
                continue
            result = results[job.name] = run(job)
            print("|", " | ".join(cells(result)), "|", flush=True)
            if result.disagreeing:
                failed = True
                print(f"The answers of {', '.join(result.disagreeing)} differ from ours.", file=sys.stderr)
    if results.keys() >= chart.HEADLINES.keys():
        chart.draw(results)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
