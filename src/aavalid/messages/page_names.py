"""Where a metric's page stands in the report. The address depends on nothing but the name, so links keep working."""

import hashlib
import re

PAGES_FOLDER = "metrics"

_PLAIN_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9_]{1,60}")  # Windows reserves these few


def page_path(metric_name: str) -> str:
    """A path relative to the report's folder, safe in a URL and on file systems that ignore case."""
    if _PLAIN_NAME.fullmatch(metric_name):
        return f"{PAGES_FOLDER}/{metric_name}.html"
    # No plain name holds a hyphen, so the two kinds of address never meet.
    readable = "_".join(re.findall("[a-z0-9]+", metric_name.lower()))[:60] or "metric"
    digest = hashlib.sha256(metric_name.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{PAGES_FOLDER}/{readable}-{digest}.html"
