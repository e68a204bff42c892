"""A real MinIO server on loopback. To use `s3_bucket`, import `minio_server` with it."""

import os
import shutil
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import boto3
import pytest

from tests.flows.processes import background, eventually, free_port

KEY_ID, SECRET = "key-id-of-tests", "s3cret-key-of-tests"
CLOUD_PREFIXES = ("AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_", "STORAGE_EMULATOR_", "AZURE_", "IDENTITY_", "MSI_")


@dataclass(frozen=True)
class Minio:
    port: int

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def variables(self):
        """All that a process needs to reach this server, and no other address."""
        return {
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def client(self):
        """boto3, as a reader that shares no code with aavalid's."""
        keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET}
        return boto3.Session().client("s3", endpoint_url=self.endpoint, region_name="us-east-1", **keys)

    def new_bucket(self):
        name = f"b{uuid4().hex[:12]}"
        self.client().create_bucket(Bucket=name)
        return name

    def make_public(self, bucket, prefix):
        """Anyone may then read under the prefix, and the result is its address."""
        statement = (
            '{"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:GetObject"], '
            f'"Resource": ["arn:aws:s3:::{bucket}/{prefix}/*"]}}'
        )
        self.client().put_bucket_policy(
            Bucket=bucket, Policy=f'{{"Version": "2012-10-17", "Statement": [{statement}]}}'
        )
        return f"{self.endpoint}/{bucket}/{prefix}"


def find_program(name, how_to_install):
    """Skips where it is missing, but never in CI."""
    if (found := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on the PATH; {how_to_install}")
    return found


def use_only(monkeypatch, variables):
    """A developer's own cloud settings must never be used by a test."""
    for name in [name for name in os.environ if name.startswith(CLOUD_PREFIXES)]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@contextmanager
def running_minio(program):
    server = Minio(free_port())
    settings = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with tempfile.TemporaryDirectory(prefix="aavalid-minio-") as folder:
        addresses = ["--address", f"127.0.0.1:{server.port}", "--console-address", f"127.0.0.1:{free_port()}"]
        log = Path(folder, "log")
        command = [program, "server", *addresses, Path(folder, "data")]
        with background(command, log, env={"HOME": folder, "PATH": os.environ["PATH"], **settings}) as process:

            def is_ready():
                assert process.poll() is None, log.read_text()
                with suppress(OSError), urllib.request.urlopen(f"{server.endpoint}/minio/health/cluster", timeout=5):
                    return True

            eventually(is_ready)
            yield server


@pytest.fixture(scope="session")
def minio_server():
    with running_minio(find_program("minio", "install conda-forge's minio-server")) as server:
        yield server


@pytest.fixture
def s3_bucket(minio_server, monkeypatch):
    """The name of a new, empty bucket. This process, and those that it starts, reach it as s3://NAME."""
    use_only(monkeypatch, minio_server.variables)
    return minio_server.new_bucket()
