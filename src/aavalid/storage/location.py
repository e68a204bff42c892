"""Where a file or a folder is: a local path, or a URL in a bucket. Nothing here imports a storage client."""

import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from typing_extensions import TypeIs

SCHEMES = ("s3", "gs", "az")

_LOOKS_LIKE_URL = re.compile(r"\s*[a-z][a-z0-9+.-]+:", re.IGNORECASE)  # Two letters or more, as C:/data is a path.
_BUCKET_URL = re.compile(rf"({'|'.join(SCHEMES)})://([^/]*)/?(.*)", re.IGNORECASE | re.DOTALL)
_BUCKET_NAME = re.compile(r"[A-Za-z0-9$][A-Za-z0-9._-]*")  # Azure's static websites are in the container $web.


@dataclass(frozen=True)
class BucketUrl:
    """It has the few members of `Path` that a caller needs in order to treat the two alike."""

    scheme: str
    bucket: str
    key: str = ""
    """With no slash at either end. It is empty for the bucket's root."""

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, name: str) -> "BucketUrl":
        return replace(self, key=f"{self.key}/{name}".strip("/"))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> "BucketUrl":
        return replace(self, key=self.key.rpartition("/")[0])


Location: TypeAlias = Path | BucketUrl


def parse_location(value: object) -> Location:
    """Raises ValueError for a URL that can't be written to. The message never repeats it, as it may hold a secret."""
    if isinstance(value, Path | BucketUrl):
        return value
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be a path, or a URL such as s3://bucket/path")
    if not _LOOKS_LIKE_URL.match(value):
        return Path(value)
    if not (parts := _BUCKET_URL.fullmatch(value.strip())):
        raise ValueError(
            "aavalid can't write to this kind of URL; give a local path, s3://bucket/path, gs://bucket/path or "
            "az://container/path"
        )
    scheme, bucket, key = parts[1].lower(), parts[2], parts[3].removesuffix("/")
    if re.search("[@:?]", bucket) or "?" in key:
        raise ValueError(
            "the URL must hold only a bucket and a path; credentials and the endpoint come from the provider's "
            "environment variables"
        )
    if not _BUCKET_NAME.fullmatch(bucket):
        raise ValueError(f"the URL must start with a bucket's name, as in {scheme}://bucket/path")
    if key and ({"", ".", ".."} & set(key.split("/")) or re.search(r"[#\\\x00-\x1f\x7f]", key)):
        raise ValueError("the URL's path can't hold //, #, a backslash, or a folder named . or ..")
    return BucketUrl(scheme, bucket, key)


def is_on_disk(location: Location) -> "TypeIs[Path]":
    return isinstance(location, Path)


def resolved(location: Location, folder: Path) -> Location:
    """A relative path starts from `folder`. A URL stays as it is."""
    return (folder / location.expanduser()).resolve() if isinstance(location, Path) else location


def lies_in(location: Location, folder: Location) -> bool:
    """Whether it is the folder itself, or somewhere under it."""
    if isinstance(location, Path) and isinstance(folder, Path):
        return location.is_relative_to(folder)
    if isinstance(location, BucketUrl) and isinstance(folder, BucketUrl):
        same_bucket = (location.scheme, location.bucket) == (folder.scheme, folder.bucket)
        return same_bucket and PurePosixPath(location.key).is_relative_to(folder.key)
    return False


def checkout_of(file: Path) -> Path | None:
    """The root of the Git checkout that holds the file, if one does."""
    return next((folder for folder in file.parents if (folder / ".git").exists()), None)


def is_folder(location: Location) -> bool:
    """Judged without a request, so in a bucket only the root counts as a folder."""
    return location.is_dir() if isinstance(location, Path) else not location.key
