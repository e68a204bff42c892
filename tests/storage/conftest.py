"""`store` is a new bucket on MinIO, behind a proxy. With `runs.every_provider`, a test runs on all three providers."""

from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

import pytest

from aavalid.storage import clients, lease
from aavalid.storage.location import BucketUrl
from tests.minio import find_program, minio_server, use_only  # noqa: F401
from tests.storage.proxy import Server, proxy_to
from tests.storage.stand_ins import AZURE_ACCOUNT, AZURE_KEY, make_container, running_azurite, running_gcs


@dataclass
class Store:
    url: BucketUrl
    proxy: Server


@pytest.fixture(scope="session")
def gcs_server():
    with running_gcs() as server:
        yield server


@pytest.fixture(scope="session")
def azurite_port():
    with running_azurite(find_program("azurite-blob", "install npm's azurite")) as port:
        yield port


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setitem(clients.RETRIES, "max_retries", 1)
    monkeypatch.setitem(clients.RETRIES, "backoff", {**clients.RETRIES["backoff"], "init_backoff": timedelta(0, 0.001)})
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.05)


@pytest.fixture
def store(request, monkeypatch):
    scheme, name = getattr(request, "param", "s3"), f"b{uuid4().hex[:12]}"
    if scheme == "s3":
        minio = request.getfixturevalue("minio_server")
        port, name = minio.port, minio.new_bucket()
    elif scheme == "gs":
        gcs = request.getfixturevalue("gcs_server")
        port, gcs.buckets[name] = gcs.server_port, {}
    else:
        make_container(port := request.getfixturevalue("azurite_port"), name)
    with proxy_to(port) as proxy:
        if scheme == "s3":
            variables = minio.variables | {"AWS_ENDPOINT_URL": proxy.endpoint}
        elif scheme == "gs":
            variables = {"STORAGE_EMULATOR_HOST": proxy.endpoint}
        else:
            fields = f"AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};BlobEndpoint={proxy.endpoint}/{AZURE_ACCOUNT}"
            variables = {"AZURE_STORAGE_CONNECTION_STRING": fields}
        use_only(monkeypatch, variables)
        yield Store(BucketUrl(scheme, name, "team a"), proxy)
