"""Results as the JSON that `--json` prints and the report keeps beside its index."""

from collections.abc import Iterable

from pydantic_core import to_json

from aavalid.messages.wording import sentence
from aavalid.model.results import Result
from aavalid.model.tracked import TrackedResult


def results_json(results: Iterable[Result]) -> str:
    entries = [TrackedResult.of(result).to_dict() | {"summary": sentence(result)} for result in results]
    return to_json({"results": entries}, inf_nan_mode="null", ensure_ascii=True).decode()
