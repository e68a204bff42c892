"""The connection options that `aavalid init` is given, and how its catalog names them without holding a secret."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from aavalid.catalog.variables import VARIABLE, expanded
from aavalid.errors import SettingsError

PUBLIC_NAMES = {
    *("host", "port", "sslmode", "warehouse", "role", "catalog", "schema", "http_path", "location"),
    *("authenticator", "auth_type", "oauth_client_id", "azure_client_id", "azure_tenant_id"),
}
"""Any other option, or parameter of a URL, may be a secret, whatever its name."""
_FILES = {"private_key_file", "credentials_path", "sslrootcert", "sslcert", "sslkey", "ssl_ca", "ca_cert"}
_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True, repr=False)
class ConnectionOption:
    name: str
    value: str | int
    written: str | int
    new_variable: str | None = None
    """What the user must export, where `written` names a variable of our choosing."""


def parse_options(pairs: list[str]) -> list[ConnectionOption]:
    """Each is NAME=VALUE."""
    matches = [re.fullmatch(r"([A-Za-z_]\w*)=(.+)", pair, re.ASCII | re.DOTALL) for pair in pairs]
    if not all(matches):  # the text may be a secret, so it is not quoted
        raise SettingsError("write each --option as NAME=VALUE, such as authenticator=SNOWFLAKE_JWT")
    texts = {match[1]: match[2] for match in matches if match}
    return [_option(name, text) for name, text in texts.items()]


def _option(name: str, text: str) -> ConnectionOption:
    def refuse(_: object, problem: str) -> None:
        raise SettingsError(f"--option {name}: {problem}")

    value = expanded(text, (), refuse)
    if (variable := VARIABLE.fullmatch(text)) and not variable[2]:  # a default could be the secret itself
        return ConnectionOption(name, value, text)
    if text in _BOOLEANS:
        return ConnectionOption(name, _BOOLEANS[text], _BOOLEANS[text])
    if text.isdecimal() and re.search(r"^port$|timeout", name):
        return ConnectionOption(name, int(text), int(text))
    if name in _FILES:
        # Path.is_file raises for a value that is too long for a path, such as the key itself.
        if not os.path.isfile(path := Path(value).expanduser().absolute()):  # noqa: PTH113
            refuse((), "there is no such file")
        return ConnectionOption(name, str(path), str(path))  # a night's run may start in any folder
    if name in PUBLIC_NAMES:
        return ConnectionOption(name, value, text)
    new_variable = f"WAREHOUSE_{name.upper()}"
    return ConnectionOption(name, value, f"${{{new_variable}}}", new_variable)
