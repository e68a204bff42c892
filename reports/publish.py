"""Puts a finished report in its folder or bucket, touching no file but the report's own."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from aavalid.errors import AavalidError
from aavalid.messages.page_names import PAGES_FOLDER
from aavalid.storage.folder import Folder
from aavalid.storage.location import Location
from aavalid.storage.opening import open_folder

INDEX = "index.html"
RESULTS = "results.json"
_LOCK = ".aavalid.lock"
_WAIT_SECONDS = 300
_OPENING_BYTES = 400
_PARALLEL_REQUESTS = 16

T = TypeVar("T")


class ReportError(AavalidError):
    """The report could not be written."""


def publish(location: Location, files: Iterable[tuple[str, str]]) -> None:
    """Takes (address, text) pairs, and starts to read them only once no other render has the folder.

    None replaces a file until all are drafted, and then each does so in one step.
    """
    folder = open_folder(location)
    try:
        with folder.turn(_LOCK, _WAIT_SECONDS), folder.drafts() as drafts:
            addresses = _draft(drafts, files)
            subfolders = {"", PAGES_FOLDER, *(address.rpartition("/")[0] for address in addresses)}
            sizes = {name: size for subfolder in subfolders for name, size in folder.names(subfolder).items()}
            # An empty file is what a power cut can leave of a page, and there is nothing in it to lose.
            found = [name for name, size in sizes.items() if size and (name in addresses or _may_be_old_page(name))]
            is_ours = dict(zip(found, _for_each(lambda name: _is_ours(folder, name), found), strict=True))
            if foreign := [address for address in addresses if not is_ours.get(address, True)]:
                raise ReportError(
                    f"{location / foreign[0]} is not part of an aavalid report, so it was not replaced; "
                    "move it, or give the report another folder"
                )
            # The index goes last and old pages after it, so that at any moment its links lead somewhere.
            pages = [address for address in addresses if address != INDEX]
            _for_each(lambda address: folder.publish(address, drafts / address), pages)
            if INDEX in addresses:
                folder.publish(INDEX, drafts / INDEX)
            folder.delete([name for name in found if is_ours[name] and name not in addresses])
    except OSError as fault:
        raise ReportError(f"The report could not be written to {location}: {fault}") from fault


def has_report(location: Location) -> bool:
    folder = open_folder(location)
    return bool(folder.names().get(INDEX)) and _is_ours(folder, INDEX)


def _draft(drafts: Path, files: Iterable[tuple[str, str]]) -> dict[str, None]:
    """Gives the addresses, in order."""
    addresses: dict[str, None] = {}
    for address, text in files:
        (drafts / address).parent.mkdir(exist_ok=True)
        (drafts / address).write_text(text, encoding="utf-8")
        addresses[address] = None
    return addresses


def _for_each(step: Callable[[str], T], names: list[str]) -> list[T]:
    """In a bucket each step is a request, which mostly waits. The first fault cancels the steps that haven't begun."""
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as threads:
        return list(threads.map(step, names))


def _may_be_old_page(name: str) -> bool:
    return "/" in name and name.endswith(".html")


def _is_ours(folder: Folder, address: str) -> bool:
    """Each page names its own address, so a copy that someone saved under another name is theirs."""
    opening = folder.read_opening(address, _OPENING_BYTES)
    if address == RESULTS:
        return re.match(rb'\{\s*"results":\s*\[\s*(\]|\{\s*"metric":)', opening) is not None
    return f'<meta name="aavalid-page" content="{address}">'.encode() in opening
