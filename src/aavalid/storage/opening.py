"""Gives the right kind of folder for a location."""

from pathlib import Path

from aavalid.storage.disk import DiskFolder
from aavalid.storage.folder import Folder
from aavalid.storage.location import Location


def open_folder(location: Location) -> Folder:
    if isinstance(location, Path):
        return DiskFolder(location)
    from aavalid.storage.bucket import BucketFolder  # A bucket's client is slow to import.

    return BucketFolder(location)
