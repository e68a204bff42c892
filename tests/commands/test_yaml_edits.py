import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from aavalid.commands.yaml_edits import entry_lines, with_keys

PATH = ("metrics", "a")
CAP, SPLITS = {"cap": "p99"}, {"splits": ["50/50", "5/5"]}
LAYOUTS = [
    (
        "# top\nmetrics:\n    a:   # ours\n        column:   x  # dollars\n\n    # next\n    b: {column: y}\n",
        CAP,
        "# top\nmetrics:\n    a:   # ours\n        column:   x  # dollars\n        cap: p99\n\n    # next\n    b: {column: y}\n",  # noqa: E501
    ),
    ("metrics:\n  a:\n    cap: 'p99.9'  # why\n", CAP, "metrics:\n  a:\n    cap: p99  # why\n"),
    ("metrics:\n  a:\n    cap:  # none\n    x: 1\n", CAP, "metrics:\n  a:\n    cap: p99  # none\n    x: 1\n"),
    ("metrics:\n  a:\n    x:\n  b:\n    x: 1\n", CAP, "metrics:\n  a:\n    x:\n    cap: p99\n  b:\n    x: 1\n"),
    ("metrics:\n  a: { x: 1, }  # c\n", CAP, "metrics:\n  a: { x: 1, cap: p99, }  # c\n"),
    ("metrics:\n  a: {}\n", SPLITS, "metrics:\n  a: {splits: [50/50, 5/5]}\n"),
    ("metrics:\n  a:\n    x: é", CAP, "metrics:\n  a:\n    x: é\n    cap: p99"),
    ("\ufeffmetrics:\r\n  a:\r\n    x: 1\r\n", CAP, "\ufeffmetrics:\r\n  a:\r\n    x: 1\r\n    cap: p99\r\n"),
    (
        "metrics:\n  a:\n    about: |\n      One.\n      Two.\n\n  b: {}\n",
        CAP,
        "metrics:\n  a:\n    about: |\n      One.\n      Two.\n    cap: p99\n\n  b: {}\n",
    ),
    (
        "metrics:\n  a:\n    splits:\n    - '50/50' # usual\n    - 95/5 # ramp\n    - 99/1 # canary\n    - 9/1\n",
        SPLITS,
        "metrics:\n  a:\n    splits:\n    - '50/50' # usual\n    - 5/5 # ramp\n    # canary\n",
    ),
    (
        "metrics:\n  a:\n    covariates:\n      - age\n    x: 1\n",
        {"covariates": ["age", "plan: type"]},
        'metrics:\n  a:\n    covariates:\n      - age\n      - "plan: type"\n    x: 1\n',
    ),
    ("metrics:\n  b: &b {x: 1}\n  a: *b\n", CAP, "metrics:\n  b: &b {x: 1}\n  a: {<<: *b, cap: p99}\n"),
    (
        "metrics:\n  b: {splits: &s [95/5]}\n  a:\n    splits: *s\n",
        SPLITS,
        "metrics:\n  b: {splits: &s [95/5]}\n  a:\n    splits: [50/50, 5/5]\n",
    ),
    ("dbt:\n  entity: user\n# end\n", CAP, "dbt:\n  entity: user\nmetrics:\n  a:\n    cap: p99\n# end\n"),
    ("metrics:  # none yet\ndbt: {}\n", CAP, "metrics: {a: {cap: p99}}  # none yet\ndbt: {}\n"),
    ("metrics:\n  b:\n    x: 1\n", {"cap": None}, "metrics:\n  b:\n    x: 1\n  a:\n    cap: null\n"),
    (
        "metrics:\n  <<: [{b: {}}, &m {a: {x: 1}}]\n  c: {}\n",
        CAP,
        "metrics:\n  <<: [{b: {}}, &m {a: {x: 1, cap: p99}}]\n  c: {}\n",
    ),
    (
        "metrics:\n  b: &b {cap: p90}\n  a:\n    <<: *b\n",
        CAP,
        "metrics:\n  b: &b {cap: p90}\n  a:\n    <<: *b\n    cap: p99\n",
    ),
    (
        "metrics:\n  a:\n    splits: [\n      99/1,  # canary\n      50/50,  # usual\n      95/5  # ramp\n    ]\n",
        SPLITS,
        "metrics:\n  a:\n    splits: [\n      # canary\n      50/50,  # usual\n      5/5  # ramp\n    ]\n",
    ),
    (
        "metrics:\n  b: {splits: [&u 50/50, &r 95/5]}\n  a:\n    splits:\n      - *u  # usual\n      - *r\n",
        SPLITS,
        "metrics:\n  b: {splits: [&u 50/50, &r 95/5]}\n  a:\n    splits:\n      - *u  # usual\n      - 5/5\n",
    ),
]


@pytest.mark.parametrize(("text", "keys", "expected"), LAYOUTS)
def test_only_the_keys_change(text, keys, expected):
    assert with_keys(text, PATH, keys) == expected


@given(st.sampled_from([text for text, _, _ in LAYOUTS]), st.lists(st.text(min_size=1), min_size=1, max_size=3))
def test_any_names_are_read_back_as_they_were_given(text, names):
    names = [name for name in names if name.isprintable()] or ["x"]
    edited = with_keys(text, PATH, {"covariates": names})
    assert YAML(typ="safe", pure=True).load(edited)["metrics"]["a"]["covariates"] == names


def test_an_entrys_lines_are_its_own():
    text = LAYOUTS[0][0]
    assert entry_lines(text, [PATH, ("metrics", "c")]) == [["    a:   # ours", "        column:   x  # dollars"], []]


ITEMS = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=4, unique=True)
LISTS = {
    "block": lambda items: "".join(f"\n      - {item}  # on {item}" for item in items),
    "flow": lambda items: " [" + "".join(f"\n      {item},  # on {item}" for item in items) + "\n    ]",
    "commas first": lambda items: " [" + "\n      , ".join(f"{item}  # on {item}" for item in items) + "\n    ]",
}


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(list(LISTS)), ITEMS, ITEMS, st.sampled_from(["\n", "\r\n"]))
def test_a_list_on_several_lines_becomes_any_other_and_keeps_every_comment(layout, old, new, newline):
    text = f"metrics:\n  a:\n    covariates:{LISTS[layout](old)}\n    x: 1\n".replace("\n", newline)
    edited = with_keys(text, PATH, {"covariates": new})
    assert YAML(typ="safe", pure=True).load(edited) == {"metrics": {"a": {"covariates": new, "x": 1}}}
    assert re.findall(r"# on (\w)", edited) == old


def test_many_entries_are_set_at_once():
    text = "metrics:\n  a: {x: 1}\n  b:\n    cap: p90\n"
    edited = with_keys(text, ("metrics",), {"c": CAP, "a": CAP, "b": CAP | {"x": 2}})
    assert edited == "metrics:\n  a: {x: 1, cap: p99}\n  b:\n    cap: p99\n    x: 2\n  c:\n    cap: p99\n"
