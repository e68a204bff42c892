"""`aavalid explain`: one metric in depth, live from the warehouse."""

from typing import Annotated

import typer

from aavalid.cli.options import DEFAULT_CATALOG, AsOfOption, CatalogOption, JsonOption


def explain(
    metric: Annotated[str, typer.Argument(help="The metric's name in the catalog.")],
    catalog: CatalogOption = DEFAULT_CATALOG,
    as_of: AsOfOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one metric in depth, with its extreme IDs. Nothing is stored."""
    from aavalid.catalog.loading import load_catalog
    from aavalid.cli.explanation import show_explanation
    from aavalid.cli.output import progress
    from aavalid.commands.explain import investigate
    from aavalid.flows.dates import today

    with progress(f"Explaining {metric}", None):
        found = investigate(loaded := load_catalog(catalog), metric, as_of or today())
    show_explanation(found, as_json, loaded.path)
    raise typer.Exit(2 if any(result.verdict == "error" for result in found.results) else 0)
