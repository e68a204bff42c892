"""How a page or an alert names its catalog. It may be made in a clone that is gone before anyone reads it."""

import json
from pathlib import Path

from aavalid.history.definitions import definition_of, digest
from aavalid.messages.remedy_settings import CatalogReference
from aavalid.model.catalog import Catalog
from aavalid.storage.location import checkout_of

_CODE_LENGTH = 6


def published_reference(catalog: Catalog, metric: str | None = None) -> CatalogReference:
    """The path starts at the repository's root, which every clone shares, or else at the catalog's own folder."""
    root = repository_of(catalog) or catalog.path.parent
    return CatalogReference(catalog.path.relative_to(root).as_posix(), expected_code(catalog, metric))


def repository_of(catalog: Catalog) -> Path | None:
    return checkout_of(catalog.path)


def expected_code(catalog: Catalog, metric: str | None) -> str:
    """A digest of the metric's definition. For `defaults` it is of the metrics' names, which no fix changes."""
    code = definition_of(catalog, metric).fingerprint if metric else digest(json.dumps(sorted(catalog.metrics)))
    return code[:_CODE_LENGTH]
