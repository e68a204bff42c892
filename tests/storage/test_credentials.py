"""Each provider's usual credentials are found. Every endpoint here is on loopback, and every key is made up."""

import hashlib
import json
import os
import re
import sys
from datetime import UTC, datetime, timedelta

import pytest
from botocore.credentials import SSOProvider

from aavalid.storage.clients import client_for
from aavalid.storage.folder import StorageError
from aavalid.storage.location import BucketUrl
from aavalid.storage.opening import open_folder
from tests.minio import KEY_ID, SECRET, use_only
from tests.storage.proxy import Handler, serving
from tests.storage.stand_ins import AZURE_ACCOUNT, AZURE_KEY

SOON = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
STS_ANSWER = (
    "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>issued</AccessKeyId>"
    f"<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>{SOON}</Expiration></Credentials>"
    "</AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
)


class _Cloud(Handler):
    """Issues a credential named `issued` in each provider's form, and lists every bucket as empty."""

    def serve(self, request):
        self.server.requests.append(request)
        if request.path.startswith("/issuer") and self.server.refuses:
            self.answer(400, b'{"error": "invalid_grant", "error_description": "hunter2"}')
        elif b"AssumeRoleWithWebIdentity" in request.body:
            self.answer(200, STS_ANSWER.encode())
        elif request.path.startswith("/issuer"):
            role = {"accessKeyId": "issued", "secretAccessKey": "s", "sessionToken": "t", "expiration": 4e12}
            container = {"AccessKeyId": "issued", "SecretAccessKey": "s", "Token": "t", "Expiration": SOON}
            token = {"access_token": "issued", "expires_in": 3600, "token_type": "Bearer"}
            self.answer(200, json.dumps({"roleCredentials": role} | container | token).encode())
        else:
            self.answer(200, b"<Result><Blobs></Blobs></Result>")


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "token").write_text("a-workload's-token")
    with serving(_Cloud) as server:
        server.requests, server.refuses, server.issuer = [], False, f"{server.endpoint}/issuer"

        def signed_with(scheme, variables):
            """The request that lists a bucket, as text."""
            always = {
                "AWS_ENDPOINT_URL": server.issuer,
                "AWS_ENDPOINT_URL_S3": server.endpoint,
                "AWS_EC2_METADATA_DISABLED": "true",
                "GOOGLE_BASE_URL": server.endpoint,
                "GOOGLE_CLOUD_PROJECT": "tests",
                "GCE_METADATA_HOST": server.endpoint.removeprefix("http://"),
                "AZURE_STORAGE_ENDPOINT": server.endpoint,
                "AZURE_STORAGE_ACCOUNT": AZURE_ACCOUNT,
                "AZURE_AUTHORITY_HOST": server.issuer,
                "AZURE_MSI_ENDPOINT": server.issuer,
            }
            use_only(monkeypatch, always | {name: str(value) for name, value in variables.items()})
            assert open_folder(BucketUrl(scheme, "bucket")).names() == {}
            return f"{server.requests[-1].path} {server.requests[-1].headers}"

        server.signed_with = signed_with
        yield server


def write_aws_config(home, text):
    (home / ".aws").mkdir(exist_ok=True)
    (home / ".aws/config").write_text(text)


def test_an_aws_profile_gives_the_key_and_the_endpoint(minio_server, tmp_path, monkeypatch):
    bucket = minio_server.new_bucket()
    keys = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}"
    write_aws_config(tmp_path, f"[profile team]\n{keys}\nendpoint_url = {minio_server.endpoint}\n")
    use_only(monkeypatch, {"HOME": str(tmp_path), "AWS_PROFILE": "team", "AWS_EC2_METADATA_DISABLED": "true"})
    assert client_for("s3", bucket).config["endpoint"] == minio_server.endpoint  # Before any request is sent.
    open_folder(BucketUrl("s3", bucket)).write("name", b"content")
    assert minio_server.client().get_object(Bucket=bucket, Key="name")["Body"].read() == b"content"


def test_an_aws_profile_with_a_program_for_its_credentials(cloud, tmp_path):
    (tmp_path / "issue.py").write_text("""print('{"Version": 1, "AccessKeyId": "issued", "SecretAccessKey": "s"}')""")
    write_aws_config(
        tmp_path, f"[default]\nregion = eu-west-1\ncredential_process = {sys.executable} {tmp_path}/issue.py"
    )
    assert re.search(r"Credential=issued/\d+/eu-west-1/s3", cloud.signed_with("s3", {}))


def test_aws_single_sign_on(cloud, tmp_path, monkeypatch):
    monkeypatch.setattr(SSOProvider, "_SSO_TOKEN_CACHE_DIR", str(tmp_path))  # It is fixed when botocore is imported.
    start = "https://example.invalid/start"
    cached = {"startUrl": start, "accessToken": "signed-in", "expiresAt": SOON}
    (tmp_path / f"{hashlib.sha1(start.encode()).hexdigest()}.json").write_text(json.dumps(cached))
    fields = f"sso_start_url = {start}\nsso_region = us-east-1\nsso_account_id = 123456789012\nsso_role_name = Team"
    write_aws_config(tmp_path, f"[profile team]\n{fields}\n")
    assert "Credential=issued/" in cloud.signed_with("s3", {"AWS_PROFILE": "team"})


def test_an_aws_web_identity_and_a_containers_role(cloud, tmp_path):
    role = {"AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/team", "AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "token"}
    assert re.search(r"Credential=issued/\d+/us-west-2/", cloud.signed_with("s3", role | {"AWS_REGION": "us-west-2"}))
    assert "Credential=issued/" in cloud.signed_with("s3", {"AWS_CONTAINER_CREDENTIALS_FULL_URI": cloud.issuer})


def test_no_aws_credentials_at_all(cloud):
    with pytest.raises(StorageError, match="Set AWS_PROFILE"):
        cloud.signed_with("s3", {})
    assert cloud.requests == []


@pytest.fixture
def federated(cloud, tmp_path):
    """As google-github-actions/auth writes it."""
    account = {
        "type": "external_account",
        "audience": "pool-of-tests",  # With a project's number in it, google-auth would ask Google about the project.
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": cloud.issuer,
        "credential_source": {"file": str(tmp_path / "token")},
    }
    (tmp_path / "google.json").write_text(json.dumps(account))
    return {"GOOGLE_APPLICATION_CREDENTIALS": tmp_path / "google.json"}


def test_a_federated_google_identity(cloud, federated):
    assert "Bearer issued" in cloud.signed_with("gs", federated)


def test_credentials_that_are_refused_or_unreadable_are_not_quoted(cloud, federated, tmp_path):
    cloud.refuses = True
    with pytest.raises(StorageError, match="gcloud auth") as refused:
        cloud.signed_with("gs", federated)
    with pytest.raises(StorageError, match="gcloud auth") as unreadable:
        cloud.signed_with("gs", {"GOOGLE_SERVICE_ACCOUNT_KEY": '"hunter2"'})
    assert "hunter2" not in f"{refused.value} {unreadable.value}"


def test_azure_keys_signatures_and_workload_identities(cloud, tmp_path):
    assert f"SharedKey {AZURE_ACCOUNT}:" in cloud.signed_with("az", {"AZURE_STORAGE_KEY": AZURE_KEY})
    assert "sig=issued" in cloud.signed_with("az", {"AZURE_STORAGE_SAS_TOKEN": "sv=1&sig=issued"})
    workload = {"AZURE_CLIENT_ID": "c", "AZURE_TENANT_ID": "t", "AZURE_FEDERATED_TOKEN_FILE": tmp_path / "token"}
    assert "Bearer issued" in cloud.signed_with("az", workload)


def test_a_sign_in_with_the_azure_cli(cloud, tmp_path):
    (tmp_path / ".azure").mkdir()
    (tmp_path / ".azure/azureProfile.json").touch()
    token = {"accessToken": "of-the-cli", "expiresOn": "2999-01-01 00:00:00.000000", "tokenType": "Bearer"}
    (tmp_path / "az").write_text(f"#!/bin/sh\necho '{json.dumps(token)}'\n")
    (tmp_path / "az").chmod(0o755)
    assert "Bearer of-the-cli" in cloud.signed_with("az", {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
