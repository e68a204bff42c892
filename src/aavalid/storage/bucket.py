"""A folder in an S3, Google Cloud Storage or Azure bucket."""

import hashlib
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias
from uuid import uuid4

from obstore.exceptions import (
    AlreadyExistsError,
    BaseError,
    NotModifiedError,
    PermissionDeniedError,
    PreconditionError,
    UnauthenticatedError,
)
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from aavalid.storage.clients import CREDENTIALS_ADVICE, Client, client_for
from aavalid.storage.folder import ConflictError, StorageError
from aavalid.storage.lease import Lease
from aavalid.storage.location import BucketUrl

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutResult, UpdateVersion

Version: TypeAlias = "UpdateVersion"

_PROBE = ".aavalid-probe"
_DIGEST = "aavalidsha256"  # Azure allows only letters, digits and underscores in the name of an object's metadata.
_CONTENT_TYPES = {".html": "text/html; charset=utf-8", ".json": "application/json"}
_GAP_BYTES = 64_000  # Ranges that lie closer than this are fetched in one request.


class _RequestError(StorageError):
    """A request failed without being refused, so a write may or may not have happened."""


class BucketFolder:
    """A `Folder`, which also has the conditional writes that stand in for a disk's locks."""

    def __init__(self, url: BucketUrl) -> None:
        self.url = url
        self._is_verified = False
        self._digests: dict[str, str | None] = {}

    def verify_writes(self) -> None:
        """Tries two conditional writes that must fail: creating the probe again, and replacing an old version of it.

        Other runs can't disturb the test, since the probe is never deleted or given old content.
        """
        if self._is_verified:
            return
        stale = self._put(_PROBE, uuid4().bytes, "overwrite")
        self._put(_PROBE, uuid4().bytes, "overwrite")
        conditions: list[Literal["create"] | Version] = ["create", stale]
        for condition in conditions:
            with suppress(ConflictError):
                self._put(_PROBE, uuid4().bytes, condition)
                raise StorageError(
                    f"The store of {self.url} ignores conditional writes, so overlapping runs would overwrite each "
                    "other. Use a store that supports them, or a newer version of this one."
                )
        self._is_verified = True

    def names(self, subfolder: str = "") -> dict[str, int]:
        try:
            with self._explaining("list", subfolder):
                found = self._client.list_with_delimiter(self._key(subfolder) or None)["objects"]
        except (FileNotFoundError, _RequestError) as fault:
            # The client has one class for every failed listing. For a single object it tells a refusal from the rest.
            self.version(_PROBE)
            raise StorageError(
                f"Can't list {self.url / subfolder}{_answer_in(fault.__context__)}, though the store answers. There "
                f"may be no bucket named {self.url.bucket}. Check its name, and that the credentials may list it."
            ) from None
        return {one["path"].removeprefix(self.url.key).lstrip("/"): one["size"] for one in found}

    def exists(self, name: str) -> bool:
        if self.version(name):
            return True
        self.names(name)  # A missing bucket gives the same answer as a missing object, but it can't be listed.
        return False

    def read(self, name: str) -> bytes:
        return self.read_version(name)[0]

    def read_version(self, name: str) -> tuple[bytes, Version]:
        with self._explaining("read", name):
            answer = self._client.get(self._key(name))
            version = _version_of(answer.meta)
            return bytes(answer.bytes()), version

    def version(self, name: str) -> "Version | None":
        with suppress(FileNotFoundError), self._explaining("read", name):
            return _version_of(self._client.head(self._key(name)))
        return None

    def read_ranges(self, name: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        starts, lengths = zip(*ranges, strict=True)
        with self._explaining("read", name):
            pieces = self._client.get_ranges(self._key(name), starts=starts, lengths=lengths, coalesce=_GAP_BYTES)
        return [bytes(piece) for piece in pieces]

    def read_opening(self, name: str, length: int) -> bytes:
        """The answer also carries the digest, which `publish` uses to skip a file that has not changed."""
        with self._explaining("read", name):
            answer = self._client.get(self._key(name), options={"range": (0, length)})
            self._digests[name] = answer.attributes.get(_DIGEST)
            return bytes(answer.bytes())

    def write(self, name: str, content: bytes) -> None:
        """In one request, since an upload in pieces that is killed leaves hidden pieces, which are charged for."""
        with self._explaining("write", name):
            self._client.put(self._key(name), content, use_multipart=False)

    def write_if(self, name: str, content: bytes, expected: "Version | None") -> Version:
        """Raises ConflictError unless the object is at the expected version, or is absent where None is expected.

        If an answer is lost, the second try conflicts with the first. So a conflict doesn't prove that nothing was
        written, and the caller must read again.
        """
        self.verify_writes()
        return self._put(name, content, expected or "create")

    def copy(self, name: str, to: str) -> None:
        with self._explaining("write", to):
            self._client.copy(self._key(name), self._key(to))

    @contextmanager
    def drafts(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="aavalid-") as drafts:
            yield Path(drafts)

    def publish(self, name: str, draft: Path) -> None:
        content = draft.read_bytes()
        if (digest := hashlib.sha256(content).hexdigest()) != self._digests.pop(name, None):
            # Without `no-cache`, a browser or a proxy may show yesterday's page to someone who follows an alert.
            attributes = {"Content-Type": _CONTENT_TYPES[draft.suffix], "Cache-Control": "no-cache", _DIGEST: digest}
            with self._explaining("write", name):
                self._client.put(self._key(name), content, attributes=attributes, use_multipart=False)

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError), self._explaining("delete", name):
                self._client.delete(self._key(name))

    def turn(self, name: str, wait_seconds: float) -> AbstractContextManager[None]:
        return Lease(self, name).held(wait_seconds)

    # The client retries by itself, except a conditional write whose connection broke after it was sent.
    @retry(retry=retry_if_exception_type(_RequestError), stop=stop_after_attempt(2), reraise=True)
    def _put(self, name: str, content: bytes, mode: 'Literal["create", "overwrite"] | Version') -> Version:
        try:
            with self._explaining("write", name):
                written = self._client.put(self._key(name), content, mode=mode)
        except FileNotFoundError:
            if isinstance(mode, str):
                raise StorageError(
                    f"There is no bucket named {self.url.bucket}, for {self.url}. Check its name, or make it."
                ) from None
            raise ConflictError from None
        return _version_of(written)

    @cached_property
    def _client(self) -> Client:
        try:
            return client_for(self.url.scheme, self.url.bucket)
        except ImportError:
            raise
        except Exception as fault:  # Each provider has errors of its own, and their text may quote a key file.
            raise StorageError(
                f"Can't find usable credentials and settings for {self.url} ({type(fault).__name__}). "
                f"{CREDENTIALS_ADVICE[self.url.scheme]}."
            ) from None

    def _key(self, name: str) -> str:
        return (self.url / name).key

    @contextmanager
    def _explaining(self, verb: str, name: str) -> Iterator[None]:
        """The client's errors quote the request and the answer, which can hold a key or a signature. None gets out."""
        opening = f"Can't {verb} {self.url / name}"
        try:
            yield
        except (AlreadyExistsError, NotModifiedError, PreconditionError):
            raise ConflictError from None
        except FileNotFoundError:
            raise FileNotFoundError(f"{self.url / name} is missing") from None
        except UnauthenticatedError as fault:
            raise StorageError(
                f"{opening}: no valid credentials could be got for it{_answer_in(fault)}. "
                f"{CREDENTIALS_ADVICE[self.url.scheme]}."
            ) from None
        except PermissionDeniedError as fault:
            raise StorageError(
                f"{opening}: the store refused the request{_answer_in(fault)}. Check that the credentials are current, "
                "and that they may read, list, write and delete there. A run with --no-store needs only to read and "
                "list."
            ) from None
        except BaseError as fault:
            region = " AWS_REGION must be the bucket's region." if self.url.scheme == "s3" else ""
            raise _RequestError(
                f"{opening}: the store did not answer, or the request failed{_answer_in(fault)}. Check the network, "
                f"the endpoint and the credentials, or try again later.{region}"
            ) from None


def _version_of(answer: "ObjectMeta | PutResult") -> Version:
    """Google's conditions go by the version, and the others' by the ETag. The client takes no None for either."""
    version: Version = {"e_tag": answer["e_tag"]}
    if answer["version"]:
        version["version"] = answer["version"]
    return version


def _answer_in(fault: BaseException | None) -> str:
    """The part of the client's error that is safe to quote: the HTTP status and the provider's code, if it has them."""
    patterns = r"status code: (\d{3})", r"<Code>([A-Za-z]{1,60})</Code>"
    found = [match[1] for pattern in patterns if (match := re.search(pattern, str(fault)))]
    return f" ({' '.join(found)})" if found else ""
