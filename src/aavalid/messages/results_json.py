"""Results as the JSON that `--json` prints and the report keeps beside its index."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from pydantic_core import to_json

from aavalid.messages.findings import finding_sentence
from aavalid.messages.wording import sentence
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.findings import findings
from aavalid.model.results import Result
from aavalid.model.tracked import TrackedResult


def results_json(results: Iterable[Result], experiments: Sequence[ExperimentResult] | None = None) -> str:
    tracked = [TrackedResult.of(result) for result in results]
    document = {
        "results": [result_entry(result) for result in tracked],
        "findings": [asdict(finding) | {"summary": finding_sentence(finding)} for finding in findings(tracked)],
    }
    if experiments is not None:
        document["experiments"] = [
            experiment.to_dict() | {"results": [result_entry(result) for result in experiment.results]}
            for experiment in experiments
        ]
    return to_json(document, inf_nan_mode="null", ensure_ascii=True).decode()


def result_entry(result: Result) -> dict[str, Any]:
    return TrackedResult.of(result).to_dict() | {"summary": sentence(result)}
