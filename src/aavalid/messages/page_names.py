"""A page's address in the report. It depends on nothing but the name, so links keep working."""

import hashlib
import re

PAGES_FOLDER = "metrics"
EXPERIMENTS_FOLDER = "experiments"

_PLAIN_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9_]{1,60}")  # Windows reserves these few


def page_path(metric_name: str) -> str:
    """A path relative to the report's folder."""
    return f"{PAGES_FOLDER}/{_file_name(metric_name, 'metric')}.html"


def experiment_page_path(name: str) -> str:
    return f"{EXPERIMENTS_FOLDER}/{_file_name(name, 'experiment')}.html"


def _file_name(name: str, fallback: str) -> str:
    """Safe in a URL, and on file systems that ignore case."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    # A plain name has no hyphen, so it can't collide with one of these.
    readable = "_".join(re.findall("[a-z0-9]+", name.lower()))[:60] or fallback
    return f"{readable}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:16]}"
