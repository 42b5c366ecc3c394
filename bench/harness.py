"""Times fitline and its peers side by side on the same data, and checks that their answers agree."""

from __future__ import annotations

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

Call = Callable[[], Any]

SECONDS_PER_CONTESTANT = 1.0
FEWEST_ROUNDS, MOST_ROUNDS = 3, 15
SHORTEST_SAMPLE = 0.02
# Some peers' threads spin for a while after a call, and would slow whoever runs next.
SETTLING = 0.25
SIZES = {"100": 100, "10k": 10_000, "10M": 10_000_000}


@dataclass(frozen=True)
class Contest:
    """Each call returns its answer. A peer's must match the leading values of ours, flattened."""

    ours: Call
    peers: Mapping[str, Call]
    tolerance: float = 1e-6
    # Applied to every answer outside the timing, to sort it or pick out what is compared.
    answer: Callable[[Any], Any] = np.asarray


@dataclass(frozen=True)
class Job:
    name: str
    goal: float  # how many times faster than the fastest peer we mean to be
    set_up: Callable[[], Contest]  # makes the data, so that only one job's is in memory at a time


@dataclass(frozen=True)
class Result:
    job: Job
    seconds: float
    peer: str
    peer_seconds: float
    megabytes: float  # the most that NumPy and Python held for us at once, results included
    disagreeing: list[str]

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def at_each_size(
    title: str, set_up: Callable[..., Contest], sizes: Iterable[str] = SIZES, **options: Any
) -> list[Job]:
    return [Job(f"{title}, {label} rows", 2, partial(set_up, SIZES[label], **options)) for label in sizes]


def run(job: Job) -> Result:
    contest = job.set_up()
    calls = {"fitline": contest.ours, **contest.peers}
    answers = {name: np.ravel(contest.answer(call())).astype(float) for name, call in calls.items()}
    ours = answers.pop("fitline")
    disagreeing = [name for name, theirs in answers.items() if not _agree(ours, theirs, contest.tolerance)]
    del answers, ours

    best = {name: _time(call, 1) for name, call in calls.items()}
    repeats = {name: max(1, int(SHORTEST_SAMPLE / seconds)) for name, seconds in best.items()}
    # Taking turns spreads a noisy spell over all the contestants.
    for _ in range(FEWEST_ROUNDS):
        for name, call in calls.items():
            fastest_peer = min((best[peer] for peer in contest.peers), default=0)
            if best[name] > max(SECONDS_PER_CONTESTANT, 3 * fastest_peer):
                continue
            time.sleep(SETTLING if best[name] > 1e-3 else 0)
            samples = int(SECONDS_PER_CONTESTANT / FEWEST_ROUNDS / (best[name] * repeats[name]))
            for _ in range(min(max(samples, 1), MOST_ROUNDS // FEWEST_ROUNDS)):
                best[name] = min(best[name], _time(call, repeats[name]))

    tracemalloc.start()
    contest.ours()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    seconds, peer = best.pop("fitline"), min(best, key=best.__getitem__, default="")
    gc.collect()
    return Result(job, seconds, peer, best.get(peer, np.nan), megabytes, disagreeing)


def _time(call: Call, repeats: int) -> float:
    started = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - started) / repeats


def _agree(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> bool:
    if not 0 < len(theirs) <= len(ours) or np.isnan(theirs).all():
        return False
    typical = np.nanmedian(np.abs(theirs))
    return np.allclose(ours[: len(theirs)], theirs, rtol=tolerance, atol=tolerance * typical, equal_nan=True)
