"""What a check of one real experiment found. The field names are part of the public contract."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from pydantic import ConfigDict

from aavalid.model.observed import ProblemKind
from aavalid.model.results import Result, adapter


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A fault in how the experiment was assigned or logged. It puts every result in doubt."""

    kind: ProblemKind
    sentence: str
    """What is wrong, with the evidence."""
    p_value: float | None = None
    minor: bool = False
    """It touches too few IDs to matter, so it is listed, and no one is alerted."""


@dataclass(frozen=True, kw_only=True)
class ExperimentResult:
    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)

    name: str
    as_of: date | None = None
    arms: dict[str, int] = field(default_factory=dict)
    """Each arm's number of IDs, control first."""
    split: str | None = None
    """As planned."""
    left_out_ids: int = 0
    """The IDs that were in several arms. They are not counted in `arms`."""
    start: date | None = None
    end: date | None = None
    """The first day with an exposure, and the day before which data counts."""
    running: bool | None = None
    last_night: date | None = None
    """The last as-of date on which it is running, unless more exposures come."""
    owner: str | None = None
    description: str | None = None
    error: str | None = None
    """Why the experiment could not be checked."""
    problems: tuple[Problem, ...] = ()
    any_significant_rate: float | None = None
    """The share of A/A tests in which at least one result of the scorecard is significant."""
    any_win_rate: float | None = None
    """The share in which at least one is significantly higher."""
    results: tuple[Result, ...] = ()
    """One for each metric and treatment."""
    unsupported_metrics: dict[str, str] = field(default_factory=dict)
    """The scorecard's imported metrics that can't be checked, each with the reason."""
    not_checked: str | None = None
    """If it was sampled, which checks that limits or rules out, and why."""

    @property
    def serious_problems(self) -> list[Problem]:
        return [problem for problem in self.problems if not problem.minor]

    @property
    def false_results(self) -> list[Result]:
        """The significant results that the randomisation test does not confirm."""
        return [r for r in self.results if r.observed and r.observed.is_false_result and not r.segment]

    @property
    def findings(self) -> list[str]:
        """A key for each thing that its owner should be told once. A key stays the same from night to night."""
        false = [_false_result_key(r.metric, r.observed.treatment) for r in self.false_results if r.observed]
        return [*dict.fromkeys(problem.kind for problem in self.serious_problems), *false]

    @property
    def is_unchecked(self) -> bool:
        return self.error is not None or any(result.verdict == "error" for result in self.results)

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = adapter(ExperimentResult).dump_python(self, mode="json", exclude={"results"})
        return fields | {"results": [result.to_dict() for result in self.results]}

    @staticmethod
    def from_dict(fields: dict[str, Any]) -> "ExperimentResult":
        experiment: ExperimentResult = adapter(ExperimentResult).validate_python(fields)
        return experiment


def renamed_finding(key: str, renamed: Mapping[str, str]) -> str:
    """A stored key of `findings`, under its metric's present name. `renamed` has that for each earlier name."""
    for earlier, present in renamed.items():
        if key.startswith(prefix := _false_result_key(earlier, "")):
            return _false_result_key(present, key.removeprefix(prefix))
    return key


def _false_result_key(metric: str, treatment: str) -> str:
    return f"does_not_hold:{metric}:{treatment}"
