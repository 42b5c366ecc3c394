"""What `check()` returns: a verdict and a sentence for each question asked of a fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    import polars as pl

Verdict: TypeAlias = Literal["ok", "unclear", "problem", "untested"]

MARKS: dict[Verdict, str] = {"ok": "ok", "unclear": "??", "problem": "!!", "untested": "--"}


@dataclass(frozen=True)
class Finding:
    name: str
    test: str
    statistic: float
    p: float
    effect: float
    flagged: bool = field(init=False)  # whether the verdict is "problem"
    message: str
    verdict: Verdict

    def __post_init__(self) -> None:
        object.__setattr__(self, "flagged", self.verdict == "problem")

    @property
    def mark(self) -> str:
        return MARKS[self.verdict]


@dataclass(frozen=True)
class Checks:
    findings: tuple[Finding, ...]

    @property
    def flagged(self) -> list[str]:
        """The names of the checks that found a problem."""
        return [finding.name for finding in self.findings if finding.flagged]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, name: str) -> Finding:
        return {finding.name: finding for finding in self.findings}[name]

    def table(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(list(map(astuple, self.findings)), list(Finding.__annotations__), orient="row")

    def __repr__(self) -> str:
        return "\n".join(f"{f.mark} {f.name}: {f.message}" for f in self.findings)
