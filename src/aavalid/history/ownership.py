"""A history and a report belong to one catalog. A second would overwrite the first's results, and retire the rest.

Each has a mark with its catalog's path and metrics. The path tells apart catalogs that lie side by side. The metrics
recognise a catalog whose old path says nothing, because it was cloned afresh, moved or renamed.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from aavalid.catalog.loading import load_catalog
from aavalid.errors import AavalidError, SettingsError
from aavalid.history.definitions import definition_of
from aavalid.history.store import History
from aavalid.model.catalog import Catalog
from aavalid.storage.folder import Folder, StorageError
from aavalid.storage.location import Location, checkout_of, is_on_disk
from aavalid.storage.opening import open_folder

REPORT_MARK = ".aavalid-catalog"


@dataclass(frozen=True)
class _Mark:
    path: str
    """Relative to the mark on a disk, so that their folder can move, and to the catalog's checkout in a bucket."""
    fingerprints: dict[str, str]

    @classmethod
    def parse(cls, content: bytes) -> "_Mark":
        path, _, metrics = content.partition(b"\n")
        try:
            return cls(os.fsdecode(path), json.loads(metrics))
        except ValueError:  # Release 0.2 wrote only the path.
            return cls(os.fsdecode(path), {})

    def __bytes__(self) -> bytes:
        return os.fsencode(self.path) + b"\n" + json.dumps(self.fingerprints, sort_keys=True).encode()


class _OwnedPlace:
    """A history or a report, as one catalog sees it."""

    def __init__(
        self, catalog: Catalog, folder: Folder, mark: Location, what: str, is_used_by: Callable[[Catalog], bool]
    ):
        self._catalog, self.folder, self._location = catalog, folder, mark
        self._what, self._is_used_by = what, is_used_by
        self._root = mark.parent if is_on_disk(mark) else checkout_of(catalog.path) or catalog.path.parent
        self.mark: _Mark | None = None
        with suppress(FileNotFoundError, NotADirectoryError):
            self.mark = _Mark.parse(folder.read(mark.name))

    def check(self) -> None:
        if self.mark is None:
            return
        owner, ours = Path(os.path.normpath(self._root / self.mark.path)), self._catalog.path
        if owner.is_file():
            is_ours = owner.samefile(ours)
            if not is_ours and self._still_uses_it(owner) and not _are_clones(owner, ours):
                raise _refusal(self._catalog, f"{owner} uses {self._what}", f"remove {owner.name}")
            if is_on_disk(self._location) and (is_ours or not _are_clones(owner, ours)):
                return
        if not _continues(self._catalog, self.mark, has_same_name=owner.name == ours.name):
            rival = f"A catalog with other metrics, {owner.name}, uses {self._what}"
            raise _refusal(self._catalog, rival, f"delete {self._location}")

    def claim(self) -> None:
        mark = _Mark(Path(os.path.relpath(self._catalog.path, self._root)).as_posix(), _fingerprints(self._catalog))
        try:
            if mark != self.mark:
                self.folder.write(self._location.name, bytes(mark))
        except StorageError:
            raise
        except OSError:  # On a disk, the step that writes there reports it.
            pass

    def _still_uses_it(self, owner: Path) -> bool:
        with suppress(AavalidError):  # One that doesn't load here may load where its variables are set.
            return self._is_used_by(load_catalog(owner))
        return True


def claim(catalog: Catalog, history: History) -> None:
    """Checks that the history and the report belong to this catalog and can be written, and marks them as its own."""
    of_history, of_report = check_owner(catalog, history, catalog.report_dir)
    history.back_up()
    of_report.folder.verify_writes()
    of_history.claim()
    of_report.claim()


def check_owner(catalog: Catalog, history: History, report_dir: Location) -> list[_OwnedPlace]:
    """Refuses a history or a report that another catalog still uses."""
    home, what = history.home, f"the history {catalog.history}"
    mark = home.location.parent / f"{home.location.name}.catalog"
    of_history = _OwnedPlace(catalog, home.folder, mark, what, lambda other: other.history == catalog.history)
    of_history.check()
    if of_history.mark is None and (rival := _rival_of_unmarked(catalog, history)):
        raise _refusal(catalog, f"{rival} uses {what}", f"remove {rival.name}")
    mark, what = report_dir / REPORT_MARK, f"the report in {report_dir}"
    of_report = _OwnedPlace(catalog, open_folder(report_dir), mark, what, lambda other: other.report_dir == report_dir)
    of_report.check()
    return [of_history, of_report]


def _continues(catalog: Catalog, mark: _Mark, *, has_same_name: bool) -> bool:
    """Whether the catalog is plausibly the marked one, after some edits."""
    ours = _fingerprints(catalog)
    ours |= {old: ours[name] for name, metric in catalog.metrics.items() for old in metric.renamed_from}
    kept = mark.fingerprints.keys() & ours.keys()
    unedited = [name for name in kept if mark.fingerprints[name] == ours[name]]
    if not mark.fingerprints or 2 * len(unedited) > len(mark.fingerprints):
        return True
    # One edit of `defaults` changes every definition, and a clean-up may remove most metrics.
    return has_same_name and (2 * len(kept) > len(mark.fingerprints) or 2 * len(unedited) >= len(catalog.metrics))


def _are_clones(one: Path, other: Path) -> bool:
    """Whether they are at the same place in two Git checkouts."""
    first, second = checkout_of(one), checkout_of(other)
    return bool(first and second and one.relative_to(first) == other.relative_to(second))


def _rival_of_unmarked(catalog: Catalog, history: History) -> Path | None:
    """With no mark, the history is a neighbour's if that defines a stored metric which this catalog doesn't."""
    for path in sorted(set(catalog.path.parent.glob("*.y*ml")) - {catalog.path}):
        with suppress(AavalidError):  # Most are not catalogs.
            if history.exists() and (other := load_catalog(path)).history == catalog.history:
                only_theirs = _fingerprints(other).items() - _fingerprints(catalog).items()
                if history.fingerprints() & only_theirs:
                    return path
    return None


def _fingerprints(catalog: Catalog) -> dict[str, str]:
    return {name: definition_of(catalog, name).fingerprint for name in catalog.metrics}


def _refusal(catalog: Catalog, rival: str, handing_over: str) -> SettingsError:
    name = catalog.path.stem

    def own(location: Location, ending: str) -> str:
        return f"{name}{ending}" if is_on_disk(location) else str(location.parent / f"{name}{ending}")

    return SettingsError(
        f"{rival}, and {catalog.path.name} would overwrite its results. Give {catalog.path.name} its own: "
        f"add `history: {own(catalog.history, '.duckdb')}` and `report_dir: {own(catalog.report_dir, '-site')}`. "
        f"If the other is only an old copy of this catalog, {handing_over}."
    )
