"""The steps of `aavalid fix`, and what each prints. They return the exit code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeVar

from aavalid.cli import output
from aavalid.commands import catalog_edits, fix
from aavalid.commands import fix_defaults as shared
from aavalid.commands.backtest import WindowResults, backtest_dates, check_window
from aavalid.commands.catalog_edits import CatalogEdit
from aavalid.errors import DataError, SettingsError
from aavalid.messages import wording
from aavalid.messages.descriptions import effect_name
from aavalid.messages.findings import finding_advice, finding_problem
from aavalid.messages.formats import counted, listed, percent
from aavalid.messages.remedies import as_shown, remedy_cost
from aavalid.messages.remedy_settings import CatalogReference, yaml_lines
from aavalid.model.catalog import Catalog, metric_named
from aavalid.model.findings import Finding
from aavalid.model.platforms import PLATFORMS
from aavalid.model.remedies import Remedy
from aavalid.model.results import Result

_Window = fix.MetricWindow | shared.SharedWindow
_Remedy = TypeVar("_Remedy", Remedy, Finding)


@dataclass(frozen=True, kw_only=True)
class FixOptions:
    number: int
    keys: Mapping[str, Any]
    """From --set. If there are any, they are the change, and `number` is not used."""
    as_of: date
    windows: int
    dry_run: bool
    force: bool


def fix_metric(catalog: Catalog, name: str, split: str | None, options: FixOptions) -> int:
    metric_name = metric_named(catalog, name)
    metric = catalog.metrics[metric_name]
    asked = catalog_edits.metric_with_keys(metric_name, metric, options.keys)
    if options.keys and catalog_edits.is_same_metric(metric, asked):
        _say(f"{metric_name} has these keys already, so nothing was written.")
        return 0
    with output.progress(f"Diagnosing {name}", None):
        result = fix.result_to_fix(catalog, name, split, options.as_of, None if options.keys else options.number)
    if result.verdict == "error":
        raise DataError(wording.headline(result))
    remedies = fix.remedies_of(result)
    if not (options.keys or remedies):
        _say(wording.sentence(result), "Nothing was written.")
        return int(result.is_broken)

    remedy = _chosen(remedies, options, f"{result.metric} at {result.split} has")
    # A change that leaves the team's rule alone can't be blamed for peeking.
    judge: Callable[[Result], Result] = (
        (lambda each: each) if remedy in (result.remedies or ()) else Result.without_peeking
    )
    _say(wording.headline(judge(result)))
    if remedy:
        change, number = fix.KeyChange.of(remedy), remedies.index(remedy) + 1
        shown = as_shown(result, remedy)
        cost = remedy_cost(shown, effect_name(result.analysis))
        _say(f"Remedy {number}: {shown.description}", f"  {cost}")
    else:
        change = fix.KeyChange.between(options.keys, metric, asked)
        _say("These keys are not among its remedies on that date, so only the backtest speaks for them.")
    draft = catalog_edits.draft_entries(catalog, [metric_name], change.keys)
    windows = [
        fix.metric_window(each.judged_by(judge), result, change, metric.min_ids_ratio)
        for each in _backtest(draft, options)
    ]
    output.show_rows("\nBacktest", [_row(window) for window in windows if not window.skipped])
    remarks = []
    if metric_name in shared.peeking_metrics(draft.after) and judge is Result.without_peeking:
        command = CatalogReference.local(catalog.path).command("fix", "--defaults", "--as-of", str(options.as_of))
        remarks.append(f"These rates are the last look's. To fix the peeking too, run: {command}")
    return _conclude(draft, windows, remarks, options)


def fix_defaults(catalog: Catalog, options: FixOptions) -> int:
    with output.progress("Diagnosing", len(shared.peeking_metrics(catalog))) as advance:
        found = shared.live_findings(catalog, options.as_of, advance)
    if not found:
        _say("The settings that metrics share have no fault, so nothing was written.")
        return 0
    finding = _chosen(found, options, "the shared settings have")
    keys = finding.settings if finding else options.keys
    _say(finding_problem(finding or found[0]), *([finding_advice(finding)] if finding else []))
    others = [each for each in found if each is not finding] if finding else []
    if not (names := shared.metrics_to_change(catalog, keys, others)):
        raise SettingsError(f"no metric that has this fault can take these keys:\n{yaml_lines(keys)}")

    draft = catalog_edits.draft_defaults(catalog, names, keys)
    windows = [shared.shared_window_of(each) for each in _backtest(draft, options)]
    output.show_rows("\nBacktest", [_shared_row(window) for window in windows if not window.skipped])
    remarks = []
    if broken := windows[0].still_broken:
        remarks.append(f"Broken with it too on {options.as_of}, each for a reason of its own: {listed(broken)}.")
    if not draft.edits_defaults:
        remarks.append("The keys go in each metric's entry: `defaults` would change other metrics, or not reach these.")
    return _conclude(draft, windows, remarks, options)


def _chosen(remedies: Sequence[_Remedy], options: FixOptions, owner_has: str) -> _Remedy | None:
    """By its number, or by its keys. None if the keys are the user's own."""
    if options.keys:
        return next((each for each in remedies if fix.are_same_keys(each.settings, options.keys)), None)
    if options.number > len(remedies):
        choices = "".join(f"\n  {place}: {each.description}" for place, each in enumerate(remedies, start=1))
        raise SettingsError(f"{owner_has} no remedy {options.number}; choose from:{choices}")
    return remedies[options.number - 1]


def _backtest(draft: CatalogEdit, options: FixOptions) -> list[WindowResults]:
    dates = backtest_dates(draft.before, draft.names, options.as_of, options.windows)
    with output.progress("Backtesting", 2 * len(dates) * len(draft.names)) as advance:
        return [check_window(draft, as_of, advance) for as_of in dates]


def _conclude(draft: CatalogEdit, windows: Sequence[_Window], remarks: Sequence[str], options: FixOptions) -> int:
    _say(*_backtest_summary(windows, options.windows), *remarks, "")
    for file in draft.files:
        _say(str(file.path), *file.diff, "")
    if any(window.fails for window in windows) and not options.force:
        _say("Nothing was written, since the backtest failed. Choose another remedy, or insist with --force.")
        return 1
    if options.dry_run:
        _say("Nothing was written: this is a dry run.")
        return 0
    catalog_edits.save_edit(draft)
    platforms = {draft.after.metrics[name].platform for name in draft.names}
    only = platforms.pop() if len(platforms) == 1 else None
    where = f"on {PLATFORMS[only].title}" if only else "where your experiments are analysed"
    _say(f"Written. Make the same change {where}: the catalog only describes your experiments.")
    if any(draft.after.metrics[name].analysis.pending for name in draft.names):
        _say("Until the import shows it, the report says that the change is still to be made there.")
    return 0


def _say(*lines: str) -> None:
    output.write("".join(f"{output.printable(line)}\n" for line in lines))


def _row(window: fix.MetricWindow) -> dict[str, str]:
    return {
        "as of": str(window.as_of),
        "without it": _verdict(window.before),
        "with it": _verdict(window.after),
        "it breaks": ", ".join(f"{result.metric} at {result.split}" for result in window.newly_broken),
    }


def _verdict(result: Result | None) -> str:
    if result is None or result.false_positive_rate is None:
        return result.verdict if result else ""
    return f"{result.verdict} ({percent(result.false_positive_rate)})"


def _shared_row(window: shared.SharedWindow) -> dict[str, str]:
    return {
        "as of": str(window.as_of),
        "usable without it": f"{len(window.usable_before)} of {len(window.checked)}",
        "usable with it": f"{len(window.usable_after)} of {len(window.checked)}",
        "it breaks": ", ".join(window.newly_broken),
    }


def _backtest_summary(windows: Sequence[_Window], asked: int) -> list[str]:
    past = [window for window in windows[1:] if not window.skipped]
    held = sum(not window.fails for window in past)
    lines = [f"It holds in {held} of {counted(len(past), 'past window')}." if past else "No past window was tested."]
    if asked and not windows[1:]:
        lines.append("The source's SQL has no :start or :end, so every window is the same.")
    if skipped := [window for window in windows if window.skipped]:
        lines.append(f"{counted(len(skipped), 'window')} left out, such as {skipped[0].as_of}: {skipped[0].skipped}")
    return lines
