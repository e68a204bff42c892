"""Signs a Databricks service principal in, on any cloud. The driver can do so only through Azure."""

import json
import time
from base64 import b64encode
from collections.abc import Callable
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from aavalid.errors import DataError

TOKEN_URL = "https://{host}/oidc/v1/token"
_RENEWAL_SECONDS = 120  # The driver keeps a token until a minute before it expires, and must then get a new one.


class ServicePrincipal:
    """A `credentials_provider`, for the driver's connect()."""

    def __init__(self, host: str, client_id: str, secret: str) -> None:
        self._url = TOKEN_URL.format(host=host)
        self._login = b64encode(f"{client_id}:{secret}".encode()).decode()
        self._token, self._renew_at = "", 0.0

    def __call__(self) -> Callable[[], dict[str, str]]:
        return self._headers

    def _headers(self) -> dict[str, str]:
        if time.time() >= self._renew_at:
            self.renew()
        return {"Authorization": f"Bearer {self._token}"}

    def renew(self) -> None:
        request = Request(self._url, b"grant_type=client_credentials&scope=all-apis")
        request.add_unredirected_header("Authorization", f"Basic {self._login}")
        try:
            with urlopen(request, timeout=30) as reply:
                grant = json.load(reply)
        except HTTPError as error:
            if error.code not in (400, 401, 403):
                raise
            raise DataError(
                f"Databricks refused the service principal (HTTP {error.code}); "
                "check `oauth_client_id` and `oauth_client_secret`"
            ) from None
        self._token, self._renew_at = grant["access_token"], time.time() + grant["expires_in"] - _RENEWAL_SECONDS
