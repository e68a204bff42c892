"""A run's results and problems, and its exit code."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date

from aavalid.errors import AavalidError
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.results import Result
from aavalid.model.tracked import TrackedResult
from aavalid.storage.location import Location


@dataclass
class Outcome:
    results: list[TrackedResult] = field(default_factory=list)
    flagged: list[TrackedResult] = field(default_factory=list)
    """The results that someone should act on."""
    problems: list[str] = field(default_factory=list)
    """What went wrong apart from any one metric, such as a report that could not be written."""
    report: Location | None = None
    experiments: list[ExperimentResult] | None = None
    """None where no real experiment was looked for."""
    flagged_experiments: list[ExperimentResult] = field(default_factory=list)
    """The experiments that someone should act on."""

    @classmethod
    def without_history(
        cls,
        results: Iterable[Result],
        problems: Iterable[str] = (),
        experiments: list[ExperimentResult] | None = None,
    ) -> "Outcome":
        tracked = [TrackedResult.of(result) for result in results]
        return cls(
            results=tracked,
            flagged=[result for result in tracked if result.is_finding],
            problems=list(problems),
            experiments=experiments,
            flagged_experiments=[experiment for experiment in experiments or () if experiment.findings],
        )

    @property
    def unchecked(self) -> list[TrackedResult]:
        return [result for result in self.results if result.is_unchecked]

    @property
    def unchecked_experiments(self) -> list[ExperimentResult]:
        return [experiment for experiment in self.experiments or () if experiment.is_unchecked]

    @property
    def exit_code(self) -> int:
        if self.problems or self.unchecked or self.unchecked_experiments:
            return 2
        return 1 if self.flagged or self.flagged_experiments else 0


class RunError(AavalidError):
    """The result of a failed flow run. It keeps whatever the run did find."""

    def __init__(self, message: str, outcome: Outcome) -> None:
        super().__init__(message)
        self.outcome = outcome


def verdict_counts(results: list[TrackedResult]) -> str:
    counts = Counter("suspect" if result.suspect else result.metric_verdict for result in results)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())


def laid_over(stored: list[TrackedResult], fresh: list[TrackedResult]) -> list[TrackedResult]:
    """Oldest first. A failed rerun shows its error, though history keeps the good result."""
    merged = {(result.as_of, result.metric, result.split): result for result in stored + fresh}
    return sorted(merged.values(), key=lambda result: result.as_of or date.min)
