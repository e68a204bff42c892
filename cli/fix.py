"""`aavalid fix`: backtests a remedy, and writes it into the catalog."""

from typing import Annotated, Any

import typer

from aavalid.cli.options import DEFAULT_CATALOG, AsOfOption, CatalogOption
from aavalid.errors import SettingsError

_MOST_WINDOWS = 104  # Two years


def fix(
    metric: Annotated[
        str | None, typer.Argument(help="The metric's name in the catalog, or a segment's as results show it.")
    ] = None,
    defaults: Annotated[
        bool, typer.Option("--defaults", help="In place of a metric: fix the settings that metrics share.")
    ] = False,
    remedy: Annotated[
        int | None, typer.Option("--remedy", metavar="N", min=1, help="Its number in `explain`; by default the first.")
    ] = None,
    pairs: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="In place of --remedy: a key, such as cap=p99. Repeatable."),
    ] = None,
    split: Annotated[
        str | None, typer.Option("--split", metavar="A/B", help="The split to fix; by default the worst.")
    ] = None,
    windows: Annotated[
        int, typer.Option("--windows", metavar="N", min=0, max=_MOST_WINDOWS, help="How many past windows to backtest.")
    ] = 8,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the backtest and the diff; write nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Write the remedy even if its backtest fails.")] = False,
    expect: Annotated[
        str | None,
        typer.Option("--expect", metavar="CODE", help="From a report: refuse any catalog but the one that it shows."),
    ] = None,
    catalog: CatalogOption = DEFAULT_CATALOG,
    as_of: AsOfOption = None,
) -> None:
    """Backtest a remedy on past windows, and write it into the catalog."""
    from aavalid.catalog.loading import load_catalog
    from aavalid.cli.fix_steps import FixOptions, fix_defaults, fix_metric
    from aavalid.commands.fix import refuse_other_catalog
    from aavalid.flows.dates import today
    from aavalid.model.catalog import metric_named

    if defaults == (metric is not None):
        raise SettingsError("name one metric, or give --defaults to fix the settings that metrics share")
    if pairs and remedy:
        raise SettingsError("give --remedy or --set, and not both")
    if defaults and split:
        raise SettingsError("--defaults changes every split, so it takes no --split")
    options = FixOptions(
        number=remedy or 1,
        keys=dict(map(_parse_pair, pairs or ())),
        as_of=as_of or today(),
        windows=windows,
        dry_run=dry_run,
        force=force,
    )
    loaded = load_catalog(catalog)
    if expect is not None:
        refuse_other_catalog(loaded, metric and metric_named(loaded, metric), expect)
    raise typer.Exit(fix_defaults(loaded, options) if metric is None else fix_metric(loaded, metric, split, options))


def _parse_pair(text: str) -> tuple[str, Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    from aavalid.model.settings import MetricSettings
    from aavalid.model.suggestions import suggestion

    key, _, written = text.partition("=")
    if not written.strip():
        raise SettingsError(f"write --set as KEY=VALUE, such as cap=p99 or cap=null, and not as {text!r}")
    if key not in MetricSettings.model_fields:
        raise SettingsError(f"--set: {key!r} is not a metric's setting; {suggestion(key, MetricSettings.model_fields)}")
    try:
        value = YAML(typ="safe", pure=True).load(written)
    except YAMLError:
        raise SettingsError(f"--set: write the value of {key} as in the catalog, such as p99 or [50/50, 5/5]") from None
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | float | int | None) for item in items):
        raise SettingsError(f"--set takes one value or a list; edit {key} in the catalog")
    return key, value
