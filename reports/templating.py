"""The one Jinja environment. Everything is escaped, and no template marks anything as safe."""

import base64
import hashlib
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from aavalid.messages import wording
from aavalid.messages.page_names import page_path
from aavalid.reports import formats, plots, trends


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
    }
    # The pages' content security policy lets this one script run, and nothing load.
    script_digest = hashlib.sha256(environment.get_template("grid.js").render().encode()).digest()
    environment.globals |= {
        "wording": wording,
        "plots": plots,
        "trends": trends,
        "script_hash": base64.b64encode(script_digest).decode(),
    }
    return environment
