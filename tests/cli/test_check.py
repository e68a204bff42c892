import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from aavalid.api import validate
from aavalid.cli.app import app
from aavalid.model.settings import MetricSettings

QUICK = "--simulations 1000 --no-diagnose"


@pytest.fixture
def frame(aavalid):
    rng, size = np.random.default_rng(0), 2000
    frame = pd.DataFrame(
        {
            "user_id": np.arange(size),
            "land": rng.choice(["UK", "NA"], size),
            "before": rng.normal(10, 2, size),
            "spend": rng.gamma(5, 2, size),
            "orders": rng.poisson(5, size),
            "whale": np.append(1e6, rng.normal(10, 1, size - 1)),
        }
    )
    frame.to_csv("shop.csv", index=False)
    return frame


def results(outcome):
    return json.loads(outcome.stdout, parse_constant=pytest.fail)["results"]


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--metric spend --split 90/10 --split 0.5 --seed 3", {"metrics": "spend", "split": ["90/10", 0.5], "seed": 3}),
        ("--metric spend --covariate before --covariate land", {"metrics": "spend", "covariates": ["before", "land"]}),
        ("--numerator spend --denominator orders", {"numerator": "spend", "denominator": "orders"}),
        ("--segment land --cap p99", {"segments": "land", "cap": "p99"}),
        ("--aggregate count", {"aggregate": "count"}),
        (
            "--metric spend --limit valid_ks=0.04 --limit valid_rate=0.8,1.2",
            {"metrics": "spend", "limits": {"valid_ks": 0.04, "valid_rate": (0.8, 1.2)}},
        ),
    ],
)
def test_options_give_what_the_same_arguments_give_in_python(aavalid, frame, options, arguments):
    expected = validate(frame, id="user_id", simulations=1000, diagnose=False, **arguments)
    found = results(aavalid(f"check shop.csv --id user_id --json {QUICK} {options}"))
    assert found == [result.to_dict() | {"summary": str(result)} for result in expected]
    assert "error" not in {result["verdict"] for result in found}


@pytest.fixture
def events(aavalid):
    """As a German spreadsheet saves them."""
    rng, size = np.random.default_rng(1), 3000
    users = rng.integers(0, 600, size)
    events = pd.DataFrame(
        {
            "user_id": users,
            "seen": pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(0, 21 * 24 * 60, size), "min"),
            "variant": np.where(users % 2, "blue", "green"),
            "tier": users % 3,
            "city": rng.choice(["Ulm", "Bonn"], size),
            "product": rng.choice(["007", "7", "A1"], size),
            "amount": rng.normal(20, 12, size).round(2),
        }
    )
    events.to_csv("events.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    return events


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--where \"seen >= '2024-03-10' AND tier < 2\"", {"where": "seen >= '2024-03-10' AND tier < 2"}),
        ("--filter \"amount > 9.5 AND city = 'Ulm'\"", {"filter": "amount > 9.5 AND city = 'Ulm'"}),
        ("--event-time seen --window 72h --delay 1d", {"event_time": "seen", "window": "72h", "delay": "1d"}),
        ("--event-time seen --pre-period-days 7", {"event_time": "seen", "pre_period_days": 7}),
        (
            "--id city --event-time seen --period 4h --washout 15m",
            {"id": "city", "event_time": "seen", "period": "4h", "washout": "15m"},
        ),
        ("--arm variant --control green", {"arm": "variant", "control": "green"}),
        ("--stratum tier --platform growthbook", {"strata": "tier", "platform": "growthbook"}),
        (
            "--numerator amount --numerator-filter 'amount > 0' --denominator product "
            "--denominator-aggregate count_distinct",
            {
                "numerator": {"column": "amount", "filter": "amount > 0"},
                "denominator": {"column": "product", "aggregate": "count_distinct"},
            },
        ),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_file_of_events_gives_what_its_frame_gives(aavalid, events, options, arguments):
    events = events if "arm" in arguments else events.drop(columns="variant")
    expected = validate(events, "amount", aggregate="sum", simulations=1000, diagnose=False, **arguments)
    found = results(aavalid(f"check events.csv --metric amount --aggregate sum --json {QUICK} {options}"))
    assert found == [result.to_dict() | {"summary": str(result)} for result in expected]
    assert "error" not in {result["verdict"] for result in found}


def test_a_sample_ratio_mismatch_is_a_finding_unless_the_split_was_planned(aavalid, frame):
    frame.assign(arm=np.where(frame["user_id"] % 4, "A", "B")).to_csv("shop.csv", index=False)
    line = f"check shop.csv --metric spend --arm arm {QUICK}"
    assert (aavalid(line).exit_code, aavalid(f"{line} --split 75/25").exit_code) == (1, 0)


def test_a_repeated_unit_exits_2_unless_where_leaves_one_row_of_each(aavalid):
    rows = "".join(f"{store},{week},{store % 7 + week}\n" for store in range(50) for week in (1, 2))
    Path("stores.csv").write_text(f"store_id,week,sales\n{rows}")
    outcome = aavalid("check stores.csv")
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    for part in ("store_id repeats", "--id store_id", "--aggregate sum", "--rows-are-units"):
        assert part in outcome.stderr
    assert [result["ids"] for result in results(aavalid(f"check stores.csv --where week=2 --json {QUICK}"))] == [50]


def test_every_setting_is_an_option():
    assert set(MetricSettings.model_fields) <= {
        option.name for option in typer.main.get_command(app).commands["check"].params
    }


def test_the_docstring_of_validate_names_every_setting():
    assert [key for key in MetricSettings.model_fields if key not in validate.__doc__] == []


def test_a_finding_exits_1_with_the_sentence_and_options_to_paste(aavalid, frame):
    outcome = aavalid("check shop.csv --id user_id --metric spend --metric whale --report out.html")
    assert outcome.exit_code == 1
    assert "whale at 50/50 costs power" in outcome.stdout
    assert "\n    --cap p" in outcome.stdout
    assert "spend at" not in outcome.stdout
    assert "whale" in Path("out.html").read_text()


def test_the_first_remedy_is_given_as_options_that_make_the_metric_valid(aavalid, frame):
    options = aavalid("check shop.csv --metric whale").stdout.partition("Remedy 1")[2].splitlines()[2]
    assert results(aavalid(f"check shop.csv --metric whale --json {options}"))[0]["verdict"] == "valid"


def test_standard_input_without_an_id_says_what_is_assumed(aavalid, frame):
    outcome = aavalid(f"check - --metric spend --json {QUICK}", Path("shop.csv").read_bytes())
    assert (outcome.exit_code, results(outcome)[0]["ids"]) == (0, 2000)
    assert "user_id is taken for the randomised unit" in outcome.stderr


def test_a_column_that_cannot_be_read_exits_2_and_the_others_are_checked(aavalid, frame):
    frame.astype({"orders": str}).replace({"orders": {"0": "#REF!"}}).to_csv("shop.csv", index=False)
    outcome = aavalid(f"check shop.csv --id user_id --json {QUICK}")
    assert outcome.exit_code == 2
    assert [(result["metric"], result["verdict"]) for result in results(outcome)][-2:] == [
        ("orders", "error"),
        ("whale", "invalid"),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nowhere.csv", "No such file"),
        ("shop.csv --metric spnd", "did you mean 'spend'"),
        ("shop.csv --test welsh", "did you mean welch"),
        ("shop.csv --quantile 0.9 --covariate before", "not quantiles"),
        ("shop.csv --id user_id --rows-are-units", "can't go with an ID"),
        ("shop.csv --report shop.csv", "should end in .html"),
        ("shop.csv --where 'lnd = 1'", "did you mean 'land'"),
        ("shop.csv --where 'spend >'", "not one SQL condition"),
        ("shop.csv --event-time spend --metric orders --aggregate sum", "not a time"),
        ("shop.csv --limit 0.04", "NAME=VALUE"),
        ("shop.csv --delimiter ab", "one character"),
    ],
)
def test_bad_input_exits_2_with_a_message(aavalid, frame, line, message):
    outcome = aavalid(f"check {line}")
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert message in outcome.stderr
    assert "Traceback" not in outcome.stderr


def test_a_fault_that_stops_every_metric_is_told_once(aavalid, frame):
    outcome = aavalid("check shop.csv --id orders --split 50/50 --split 90/10")
    assert outcome.exit_code == 2
    assert outcome.stdout.count("repeated ID") == 1


@pytest.mark.parametrize("crash", [RuntimeError, EOFError, BrokenPipeError(32, "pipe"), SystemExit(1)])
def test_a_crash_is_never_a_finding(aavalid, frame, monkeypatch, crash):
    def fail(*args, **keys):
        raise crash

    monkeypatch.setattr("aavalid.analysis.checks.analyse", fail)
    assert aavalid("check shop.csv").exit_code == 2


def test_names_are_printed_as_text(aavalid, frame):
    frame.rename(columns={"whale": "[/red]:smile:\x1b[2J", "land": "[bold]"}).to_csv("shop.csv", index=False)
    outcome = aavalid(f"check shop.csv {QUICK}")
    assert r"[/red]:smile:\x1b[2J at 50/50" in outcome.stdout
    assert "[bold]" in outcome.stderr


def test_a_teams_own_test_is_found_in_the_working_directory_and_cannot_spoil_the_json(aavalid, frame):
    Path("always_half.py").write_text("print('noise')\ndef test(control, treatment):\n    return 0.5\n")
    (result,) = results(
        aavalid("check shop.csv --metric spend --test always_half:test --simulations 100 --no-diagnose --json")
    )
    assert (result["verdict"], result["false_positive_rate"]) == ("invalid", 0)


def imported_by(*arguments, **environment):
    command = [sys.executable, "-X", "importtime", "-m", "aavalid", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | environment)
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    assert not imported_by("--help") & {"numpy", "pyarrow", "sqlalchemy", "rich", "prefect"}


def test_check_needs_neither_prefect_nor_a_unicode_terminal(frame):
    frame[["spend"]].rename(columns={"spend": "umsätze"}).to_csv("shop.csv", index=False)
    modules = imported_by("check", "shop.csv", *QUICK.split(), PYTHONIOENCODING="ascii")
    assert "numpy" in modules
    assert not modules & {"prefect", "sqlalchemy"}
