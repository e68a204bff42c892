"""The one Jinja environment. Everything is escaped, and no template marks anything as safe."""

import base64
import hashlib
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from aavalid.history.episodes import record_text
from aavalid.messages import experiment_news, experiment_rows, problems, wording
from aavalid.messages.descriptions import describe, effect_name, not_modelled
from aavalid.messages.edits import edits_listed
from aavalid.messages.findings import finding_advice, finding_problem
from aavalid.messages.formats import capitalized, counted, number, p_value, percent
from aavalid.messages.page_names import experiment_page_path, page_path
from aavalid.messages.remedies import advice_parts, as_shown, remedy_cost
from aavalid.messages.remedy_settings import yaml_lines
from aavalid.messages.tracked import history_text, long_run_text, shortfall_text
from aavalid.model.findings import findings
from aavalid.reports import bands, facts, formats, plots, standings, timeline, trends
from aavalid.reports.equal_arms import results_with_equal_arms

_SCRIPTS = ("navigation.js", "filters.js")
_FILTERS = (
    formats.day,
    number,
    p_value,
    counted,
    percent,
    capitalized,
    page_path,
    experiment_page_path,
    results_with_equal_arms,
    findings,
)
_MODULES = (bands, experiment_news, experiment_rows, facts, plots, problems, standings, timeline, trends, wording)
_SENTENCES = (
    advice_parts,
    describe,
    effect_name,
    remedy_cost,
    edits_listed,
    finding_advice,
    finding_problem,
    history_text,
    long_run_text,
    not_modelled,
    record_text,
    as_shown,
    shortfall_text,
    yaml_lines,
)


def render(template: str, **view: object) -> str:
    return _environment().get_template(template).render(view)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("aavalid.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {each.__name__: each for each in _FILTERS}
    # The pages' content security policy lets these scripts run, and nothing load.
    digests = [hashlib.sha256(environment.get_template(name).render().encode()).digest() for name in _SCRIPTS]
    environment.globals |= {
        **{each.__name__.rpartition(".")[2]: each for each in (*_MODULES, *_SENTENCES)},
        "script_hashes": [base64.b64encode(digest).decode() for digest in digests],
    }
    return environment
