"""The messages that a daily replay of the retail year sends, beside a message for every change."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from aavalid.alerts.dispatch import send_news
from aavalid.alerts.message import Message
from aavalid.analysis.checks import analyse
from aavalid.catalog.loading import load_catalog
from aavalid.history.store import History
from aavalid.model.alerting import Alerts, Channels
from aavalid.model.catalog import Catalog
from aavalid.model.results import Result
from aavalid.model.series import SeriesKey
from aavalid.sources.warehouse.extract import extract

EXAMPLE = Path(__file__).parents[1] / "examples" / "online_retail"
FIRST, LAST = date(2011, 1, 1), date(2011, 12, 9)
TARGET_SAVING = 0.25
REVENUES = ("gross_revenue", "net_revenue")
CHANNELS = {"replay/all": "Every metric", "replay/revenues": "Gross and net revenue"}


def _nights(catalog: Catalog) -> Iterator[list[Result]]:
    """Causes and remedies change what a message says, and not whether it is sent."""
    metrics = {name: metric.model_copy(update={"diagnose": False}) for name, metric in catalog.metrics.items()}
    for number in range((LAST - FIRST).days + 1):
        day, results = FIRST + timedelta(days=number), []
        for source in catalog.sources:
            names = [name for name, metric in metrics.items() if metric.source == source]
            data = extract(catalog, source, names, day)
            for name in names:
                results += analyse(name, data.metric_data(metrics[name]), metrics[name])
        yield [result.dated(day) for result in results]


def _is_sudden(earlier: list[str]) -> bool:
    """The metric was valid on one of the last three nights, and any earlier incident has had its three valid nights."""
    last_broken = max(
        (night for night, verdict in enumerate(earlier) if verdict not in ("valid", "borderline")), default=None
    )
    is_relapse = last_broken is not None and earlier[last_broken:].count("valid") < 3
    return not is_relapse and earlier[-3:] != ["borderline"] * 3


def _with_channels(catalog: Catalog) -> Catalog:
    owned = {name: catalog.metrics[name].model_copy(update={"owner": "revenues"}) for name in REVENUES}
    alerts = Alerts(blocks=("replay/all",), owners={"revenues": Channels(blocks=tuple(CHANNELS))})
    return catalog.model_copy(update={"metrics": catalog.metrics | owned, "alerts": alerts, "keep_draws_days": 1})


def replay(catalog: Catalog, nights: Iterator[list[Result]]) -> bool:
    """Whether every sudden break was announced on its night."""
    history, sent = History(catalog), {channel: list[Message]() for channel in CHANNELS}
    verdicts: dict[SeriesKey, list[str]] = {}
    failing: set[SeriesKey] = set()
    on_every_change, sudden, on_their_night = Counter[str](), 0, 0
    for results in nights:
        stored, before = history.store(results).results, len(sent["replay/all"])
        send_news(catalog, history, {channel: messages.append for channel, messages in sent.items()})
        was_failing, failing = failing, {result.key for result in stored if result.is_unchecked}
        changed = {result.key for result in stored if result.starts_episode or result.change == "recovered"}
        names = {key.metric for key in changed | (failing - was_failing)}
        on_every_change.update({"replay/all": int(bool(names)), "replay/revenues": int(not names.isdisjoint(REVENUES))})
        for result in stored:
            earlier = verdicts.setdefault(result.key, [])
            if result.starts_episode and _is_sudden(earlier):
                sudden += 1
                on_their_night += any(result.catalog_metric in message.body for message in sent["replay/all"][before:])
            if not result.is_unchecked:
                earlier.append(result.verdict)
    print(f"{len(catalog.metrics)} metrics, {FIRST} to {LAST}")
    for channel, title in CHANNELS.items():
        count, baseline = len(sent[channel]), on_every_change[channel]
        saving = 1 - count / baseline
        print(f"{title}: {count} messages against {baseline}, {saving:.0%} fewer (target {TARGET_SAVING:.0%})")
    print(f"{on_their_night} of {sudden} sudden breaks were announced on their night")
    return on_their_night == sudden


def main() -> int:
    if "AAVALID_TEST_DATA" not in os.environ:
        print("Skipped: set AAVALID_TEST_DATA to the folder that holds online_retail.parquet.")
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(EXAMPLE, Path(scratch, "retail"), ignore=shutil.ignore_patterns("*.duckdb*", "site"))
        data = Path(os.environ["AAVALID_TEST_DATA"], "online_retail.parquet")
        subprocess.run([sys.executable, folder / "load.py", data], check=True, capture_output=True)
        catalog = _with_channels(load_catalog(folder / "aavalid.yaml"))
        return 0 if replay(catalog, _nights(catalog)) else 1


if __name__ == "__main__":
    raise SystemExit(main())
