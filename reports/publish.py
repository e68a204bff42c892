"""Puts a finished report in its folder, touching no file but the report's own."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from aavalid.errors import AavalidError
from aavalid.messages.page_names import PAGES_FOLDER

INDEX = "index.html"
RESULTS = "results.json"
_LOCK = ".aavalid.lock"
_DRAFT = ".aavalid-draft"
_WAIT_SECONDS = 300


class ReportError(AavalidError):
    """The report could not be written."""


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """One render at a time. The lock dies with its process, and a thread that has it may take it again."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.resolve() / _LOCK, timeout=_WAIT_SECONDS, is_singleton=True):
            yield
    except OSError as fault:
        raise ReportError(f"The report could not be written to {folder}: {fault}") from fault


def publish(folder: Path, files: Iterable[tuple[str, str]]) -> None:
    """Takes (address, text) pairs. None replaces a file until all are written, and then each does so in one step."""
    draft = folder / _DRAFT
    with holding(folder):
        shutil.rmtree(draft, ignore_errors=True)  # left by a render that was killed
        try:
            addresses = _write_draft(folder, draft, files)
            (folder / PAGES_FOLDER).mkdir(exist_ok=True)
            # The index goes last and old pages after it, so that at any moment its links lead somewhere.
            for address in sorted(addresses, key=lambda address: (address == INDEX, address == RESULTS)):
                (draft / address).replace(folder / address)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        for page in (folder / PAGES_FOLDER).glob("*.html"):
            if (address := f"{PAGES_FOLDER}/{page.name}") not in addresses and _is_ours(folder, address):
                page.unlink()


def _write_draft(folder: Path, draft: Path, files: Iterable[tuple[str, str]]) -> set[str]:
    (draft / PAGES_FOLDER).mkdir(parents=True)
    addresses = set()
    for address, text in files:
        # An empty file is what a power cut can leave of a page, and there is nothing in it to lose.
        if (folder / address).exists() and (folder / address).stat().st_size and not _is_ours(folder, address):
            raise ReportError(
                f"{folder / address} is not part of an aavalid report, so it was not replaced; "
                "move it, or give the report another folder"
            )
        (draft / address).write_text(text, encoding="utf-8")
        addresses.add(address)
    return addresses


def _is_ours(folder: Path, address: str) -> bool:
    """Each page names its own address, so a copy that someone saved under another name is theirs."""
    if not (folder / address).is_file():
        return False
    with (folder / address).open("rb") as file:
        opening = file.read(400)
    if address == RESULTS:
        return re.match(rb'\{\s*"results":\s*\[\s*(\]|\{\s*"metric":)', opening) is not None
    return f'<meta name="aavalid-page" content="{address}">'.encode() in opening
