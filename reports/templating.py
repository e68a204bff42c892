"""The one Jinja environment. Everything is escaped, and no template marks anything as safe."""

import base64
import hashlib
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from aavalid.history.episodes import record_text
from aavalid.messages import wording
from aavalid.messages.page_names import page_path
from aavalid.reports import bands, facts, formats, plots, timeline, trends
from aavalid.reports.equal_arms import results_with_equal_arms

_SCRIPTS = ("links.js", "filters.js")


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
    environment.filters |= {
        "day": formats.day,
        "number": wording.number,
        "p_value": formats.p_value,
        "counted": wording.counted,
        "yaml": formats.yaml,
        "percent": wording.percent,
        "page_path": page_path,
        "with_equal_arms": results_with_equal_arms,
    }
    # The pages' content security policy lets these scripts run, and nothing load.
    digests = [hashlib.sha256(environment.get_template(name).render().encode()).digest() for name in _SCRIPTS]
    environment.globals |= {
        "wording": wording,
        "plots": plots,
        "trends": trends,
        "bands": bands,
        "facts": facts,
        "timeline": timeline,
        "record_text": record_text,
        "script_hashes": [base64.b64encode(digest).decode() for digest in digests],
    }
    return environment
