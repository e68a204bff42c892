"""Where news is sent, and which episodes are acknowledged."""

import re
from datetime import date
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from aavalid.model.fields import Names, Section


def _check_blocks(names: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"[\w-]+/[\w-]+", name) for name in names):
        raise ValueError("name each block as type-slug/name, such as slack-webhook/metrics; URLs go under `urls`")
    return names


def _listed_urls(urls: object) -> object:
    """A variable with an empty default, as in ${SLACK_URL:-}, makes a channel optional."""
    return [url for url in (urls if isinstance(urls, list | tuple) else [urls]) if url]


class Acknowledgement(Section):
    reason: str = Field(description="Why the fix can wait; the report shows it.")
    until: date = Field(description="The last date on which the current episode is quiet.")


class Channels(Section):
    urls: Annotated[tuple[SecretStr, ...], BeforeValidator(_listed_urls, json_schema_input_type=list[str] | str)] = (
        Field((), description="Apprise URLs, such as ${SLACK_URL}.")
    )
    blocks: Annotated[Names, AfterValidator(_check_blocks)] = Field(
        (), description="Prefect notification blocks, as type-slug/name."
    )


def _as_channels(written: object) -> object:
    """URLs may be written without their key."""
    return written if isinstance(written, dict | Channels) else {"urls": written}


class Alerts(Channels):
    owners: dict[
        str, Annotated[Channels, BeforeValidator(_as_channels, json_schema_input_type=Channels | list[str] | str)]
    ] = Field({}, description="Channels by owner. The news of any other metric goes to the default channels.")

    @property
    def by_owner(self) -> dict[str | None, Channels]:
        """The default channels are under None. An owner whose channels are all unset has none of their own."""
        return {None: self, **{owner: own for owner, own in self.owners.items() if own.urls or own.blocks}}
