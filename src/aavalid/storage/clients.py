"""A client for each provider, with the credentials that the provider's own tools would find."""

import os
import shutil
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from obstore.store import AzureStore, GCSStore, S3Store

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

Client: TypeAlias = S3Store | GCSStore | AzureStore

# The client's defaults would take three minutes to report a store that is down.
RETRIES: "RetryConfig" = {
    "max_retries": 6,
    "backoff": {"init_backoff": timedelta(seconds=0.5), "max_backoff": timedelta(seconds=10), "base": 2},
    "retry_timeout": timedelta(minutes=2),
}
_OPTIONS: "ClientConfig" = {
    "allow_http": True,  # The providers' own endpoints are all HTTPS, so HTTP is used only where a user asks for it.
    "connect_timeout": timedelta(seconds=10),
    "read_timeout": timedelta(minutes=2),
    "timeout": timedelta(minutes=15),  # The default of 30 s includes the body, which is too short on a slow line.
}
# boto3 renews credentials ten minutes before they expire, so the client must come back for them sooner than that.
_AWS_CREDENTIALS_LIFE = timedelta(minutes=9)
_GOOGLE_KEY_VARIABLES = (
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_BEARER_TOKEN",
)
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
# The client's name for a setting, the variable that the Azure CLI reads, and the field of a connection string.
_AZURE_SETTINGS = (
    ("account_name", "AZURE_STORAGE_ACCOUNT", "AccountName"),
    ("account_key", "AZURE_STORAGE_KEY", "AccountKey"),
    ("sas_key", "AZURE_STORAGE_SAS_TOKEN", "SharedAccessSignature"),
    ("endpoint", "AZURE_STORAGE_SERVICE_ENDPOINT", "BlobEndpoint"),
)


def client_for(scheme: str, bucket: str) -> Client:
    """Finding credentials is slow, so a client is kept for as long as the environment that it was made from."""
    return _client_for(scheme, bucket, frozenset(os.environ.items()))


@lru_cache(maxsize=4)
def _client_for(scheme: str, bucket: str, environment: frozenset[tuple[str, str]]) -> Client:
    return _CLIENTS[scheme](bucket)


def _s3(bucket: str) -> S3Store:
    """obstore reads no profile and no single sign-on, so boto3 finds the credentials, the region and the endpoint."""
    import boto3
    from obstore.auth.boto3 import Boto3CredentialProvider

    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    credentials = Boto3CredentialProvider(session, ttl=_AWS_CREDENTIALS_LIFE)
    found = session.client("s3", endpoint_url=os.environ.get("AWS_ENDPOINT") or None).meta
    return S3Store(
        bucket,
        endpoint=found.endpoint_url,
        credential_provider=credentials,
        client_options=_OPTIONS,
        retry_config=RETRIES,
    )


def _gcs(bucket: str) -> GCSStore:
    """obstore knows no federated identity, such as GitHub's, so google-auth finds the default credentials."""
    settings: dict[str, Any] = {}
    if emulator := os.environ.get("STORAGE_EMULATOR_HOST"):
        base_url = emulator if "://" in emulator else f"http://{emulator}"
        settings = {"base_url": base_url.rstrip("/"), "bearer_token": "anonymous"}
    elif not any(map(os.environ.get, _GOOGLE_KEY_VARIABLES)):
        import google.auth
        from obstore.auth.google import GoogleCredentialProvider

        credentials, _ = google.auth.default(scopes=[_GOOGLE_SCOPE])
        settings = {"credential_provider": GoogleCredentialProvider(credentials)}
    return GCSStore(bucket, client_options=_OPTIONS, retry_config=RETRIES, **settings)


def _azure(container: str) -> AzureStore:
    """obstore finds service principals and workload and managed identities. This adds what the Azure CLI uses."""
    pairs = (field.partition("=") for field in os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";"))
    fields = {name.strip(): value.strip() for name, _, value in pairs}
    if "EndpointSuffix" in fields and "AccountName" in fields:
        fields.setdefault("BlobEndpoint", f"https://{fields['AccountName']}.blob.{fields['EndpointSuffix']}")
    settings: dict[str, Any] = {
        name: value for name, variable, field in _AZURE_SETTINGS if (value := fields.get(field) or os.getenv(variable))
    }
    sign_in = Path(os.environ.get("AZURE_CONFIG_DIR", "~/.azure"), "azureProfile.json").expanduser()
    if "AZURE_USE_AZURE_CLI" not in os.environ and shutil.which("az") and sign_in.exists():
        settings["use_azure_cli"] = True  # It comes after any key or secret, and before a managed identity.
    return AzureStore(container, client_options=_OPTIONS, retry_config=RETRIES, **settings)


_CLIENTS: dict[str, Callable[[str], Client]] = {"s3": _s3, "gs": _gcs, "az": _azure}

CREDENTIALS_ADVICE = {
    "s3": "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or sign in again with `aws sso login`",
    "gs": "Set GOOGLE_APPLICATION_CREDENTIALS, or sign in with `gcloud auth application-default login`",
    "az": "Set AZURE_STORAGE_ACCOUNT, and either set AZURE_STORAGE_KEY or sign in with `az login`",
}
