"""What a name probably stands for."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal

Role = Literal["person", "group", "id", "arm", "label"]
"""A person's ID, the ID of a group of people such as a store, any other ID, an experiment's arm, or a time or code."""
ID_ROLES: tuple[Role, ...] = ("person", "group", "id")
"""The likeliest randomised unit first."""

_MOST_LISTED = 40

# Patterns match a name's words, in lower case and joined by "_".
_ID = r"(id|uuid|guid)"
_KEY = rf"({_ID}|key|hash|no|nr|number|code)"
_PERSON = r"(user|customer|visitor|player|shopper|participant|patient|student)"
_PERSON_IF_KEYED = r"(account|member|client|device|cookie|anonymous|distinct|person|subscriber|household|cust|buyer)"
_GROUP = r"(store|shop|school|clinic|branch|cluster|company|team|org|organi[sz]ation|tenant|workspace|merchant|session)"
_THING = r"(order|invoice|transaction|product|item|event|row|region|city|market|campaign)"
_ATTRIBUTE = r"(experiment|test|type|status|category|platform|currency|language|gender|channel|segment|tier)"
_EXPERIMENT = r"(a_?b|ab_?test|exp|experiment|experimental|test|treatment|assigned|is|in)"
_ARM = r"(arm|variant|variation|treat|treatment|treated|trt|control)"
_FLAG = r"(flag|flg|ind|indicator|dummy|type|status)"
_ROLES: list[tuple[Role | None, str]] = [
    ("arm", rf"({_EXPERIMENT}_?)?{_ARM}(_?({_KEY}|name|group|{_FLAG}))?"),
    ("arm", rf"({_EXPERIMENT}_?)?(group|bucket|cell|condition|version|assignment)(_?name)?|{_EXPERIMENT}_?group_?id"),
    ("arm", r"a_?b(_?test)?|experiment|(is_)?test"),
    (None, r"(is|has|n|num|count|cnt|unique|nunique|sum|total|avg|mean)_.*"),  # a flag or a count, as in n_order_id
    ("person", rf"uid|e_?mail(_address)?|{_PERSON}(_?name)?|(.*_)?({_PERSON}|{_PERSON_IF_KEYED})_?(pseudo_)?{_KEY}"),
    ("person", rf"{_ID}_({_PERSON}|{_PERSON_IF_KEYED})|.*(user|visitor|customer){_ID}"),
    ("group", rf"store|shop|school|cluster|(.*_)?{_GROUP}_?{_KEY}|{_ID}_{_GROUP}"),
    ("label", rf"(.*_)?{_ATTRIBUTE}_?{_ID}"),
    ("id", rf"(.*_)?{_ID}|{_THING}{_ID}|id_.*"),
    ("label", rf"{_THING}_?{_KEY}|(.*_)?(phone|zip|postal|post)_?(number|no|code)|phone|zip|index|unnamed_\d+"),
    ("label", r"row_?(names?|num|index)|row|idx"),
    ("label", r"(iso_)?(year|quarter|month|week|weekday|day|hour|minute)(_(no|number|of_.*))?|epoch|ts"),
    ("label", r"(.*_)?(date|datetime|timestamp)|.*_(at|ts|epoch)"),
]


def closest(name: str, known: Iterable[str]) -> str | None:
    folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), folded, n=1, cutoff=0.7)
    return folded[close[0]] if close else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of an error message: the nearest known name, or else the choice."""
    names = list(known)
    if close := closest(name, names):
        return f"did you mean {close}?"
    if not names:
        return "there are none"
    return f"use one of {', '.join(names[:_MOST_LISTED])}{', ...' if len(names) > _MOST_LISTED else ''}"


def role_of(name: str) -> Role | None:
    """What a column is, going by its name alone. None if it may be a measurement."""
    # Analytics tools nest an event's fields under `properties`.
    name = name.removeprefix("properties.")
    words = "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
    return next((role for role, pattern in _ROLES if re.fullmatch(pattern, words)), None)


def likely_ids(columns: Iterable[str]) -> list[str]:
    """The columns that are named like IDs, those that experiments usually randomise on first."""
    roles = {name: role_of(name) for name in columns}
    return [name for wanted in ID_ROLES for name, role in roles.items() if role == wanted]
