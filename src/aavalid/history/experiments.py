"""Real experiments, as history has them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from aavalid.history.ledger import Ledger
from aavalid.history.queries import run_sql
from aavalid.history.snapshot import StoredExperiment
from aavalid.model.experiment_results import ExperimentResult, renamed_finding


def stored_experiments(ledger: Ledger, last: date) -> tuple[StoredExperiment, ...]:
    """Each one's newest checks up to a date, in order of name."""
    rows = run_sql(ledger.db, "newest_experiments", last=last).fetchall()
    names = {result_id: name for name, *ids in rows for result_id in ids if result_id}
    checks = {
        result_id: ExperimentResult.from_dict(json.loads(text) | {"name": names[result_id]})  # It may be renamed.
        for result_id, text in ledger.stored_json(set(names)).items()
    }
    since = _findings_since(ledger, last)
    return tuple(StoredExperiment(checks[latest], checks.get(checked), since[name]) for name, latest, checked in rows)


def with_new_findings(ledger: Ledger, experiments: Sequence[ExperimentResult]) -> list[ExperimentResult]:
    """Those that have a finding which no earlier night had."""
    since = _findings_since(ledger, date.max) if experiments else {}

    def is_new(experiment: ExperimentResult, key: str) -> bool:
        return since[experiment.name].get(key, date.max) >= (experiment.as_of or date.min)

    return [each for each in experiments if any(is_new(each, key) for key in each.findings)]


def _findings_since(ledger: Ledger, last: date) -> dict[str, dict[str, date]]:
    since: dict[str, dict[str, date]] = defaultdict(dict)
    renamed = {old: new for old, new in ledger.renamed().items() if old not in ledger.catalog.metrics}
    for name, stored_key, first in run_sql(ledger.db, "experiment_findings", last=last).fetchall():
        key = renamed_finding(stored_key, renamed)
        since[name][key] = min(first, since[name].get(key, first))
    return since
