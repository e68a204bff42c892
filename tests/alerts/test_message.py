import json
import re

import pytest
from apprise.conversion import markdown_to_html
from hypothesis import given, settings
from hypothesis import strategies as st

from aavalid.alerts.dispatch import send_news
from aavalid.alerts.escaping import escaped
from aavalid.history.store import History
from aavalid.messages.wording import sentence
from tests.history.nights import day, make_catalog, night

MARKUP = ["<!channel>", "@everyone", "<at>Team</at>", "<b>", "*", "_", "`", "~~", "||", "\\", "\n# ", "[a](b)", "&lt;"]
SERVICES = {
    "slack": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
    "discord": f"discord://{'1' * 24}/{'t' * 64}",
    "teams": "https://a1.b2.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/abc123"
    "/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=signature",
}


def send(folder, metrics, results, urls=(), **keys):
    catalog, messages = make_catalog(folder, metrics, alerts={"urls": urls, "blocks": "chat/team"}, **keys), []
    history = History(catalog)
    stored = history.store(results).results
    assert send_news(catalog, history, {"chat/team": messages.append}) == []
    return messages[0], stored


def test_one_message_by_owner_worst_first_with_sentence_and_link(tmp_path):
    metrics = {
        "mild": {"owner": "ads"},
        "down": {"owner": "growth", "splits": ["50/50", "90/10"]},
        "worst": {"owner": "growth"},
    }
    results = [
        night(0, "invalid", metric="mild", failure="conservative", false_positive_rate=0.01),
        *(night(0, "error", metric="down", split=split) for split in ("50/50", "90/10")),
        night(0, "invalid", metric="worst"),
    ]
    message, stored = send(tmp_path, metrics, results, report_url="https://reports.example/aa/")
    assert message.title == "aavalid 2026-01-01: 2 broken, 1 not checked"
    assert re.findall(r"Owner: \w+|https://\S+", message.body) == [
        "Owner: growth",
        "https://reports.example/aa/metrics/worst.html",
        "https://reports.example/aa/metrics/down.html",
        "Owner: ads",
        "https://reports.example/aa/metrics/mild.html",
        "https://reports.example/aa/index.html",
    ]
    assert sentence(stored[-1]) in message.body
    assert "mean of events per ID, Welch" in message.body


def test_a_bad_night_fits_every_service_and_counts_what_it_leaves_out(tmp_path, server):
    names = [f"net_revenue_{number}_{'x_' * (number % 40)}" for number in range(300)]
    results = [night(0, "invalid", metric=name, false_positive_rate=0.9 - n / 1000) for n, name in enumerate(names)]
    short = [
        "pagerduty://key@apikey",
        f"pover://{'u' * 30}@{'t' * 30}",
        f"twilio://AC{'a' * 32}:{'b' * 32}@15550001111/15550002222",
    ]
    message, _ = send(
        tmp_path,
        {name: {"owner": name[:13]} for name in names},
        results,
        [SERVICES["discord"], *short],
        report_url="https://r.example",
    )
    assert len(message.body) <= 1600
    assert f"And {300 - message.body.count('•')} more" in message.body
    assert "net_revenue_0" in message.body.splitlines()[1]
    discord, pagerduty, pushover, sms = server.received
    assert 1000 < len(discord["content"]) <= 2000
    for text in (pagerduty["payload"]["summary"], pushover["message"]):
        assert 500 < len(text) <= 1024
        assert text.endswith("index.html")
    assert "300 broken" in sms["Body"]
    assert len(sms["Body"]) <= 160


def test_teams_own_url_is_called_as_pasted_and_its_links_are_markdown(tmp_path, server):
    send(
        tmp_path,
        {"a_b": {}},
        [night(0, "invalid", metric="a_b")],
        [SERVICES["teams"]],
        report_url="https://r.example/a a",
    )
    [posted] = server.received
    assert posted["path"].startswith("/powerautomate/automations/direct/workflows/abc123/triggers/manual/paths/invoke?")
    html = markdown_to_html(posted["attachments"][0]["content"]["body"][-1]["text"])
    assert re.findall('href="(.*?)"', html) == [
        f"https://r.example/a%20a/{page}.html" for page in ("metrics/a_b", "index")
    ]
    assert "use a_b at 50/50" in html


def test_metrics_of_one_source_that_break_for_one_cause_are_one_incident(tmp_path):
    causes = {"a": "outliers", "b": "outliers", "c": "outliers", "rare": "rare_event", "earlier": "outliers"}
    results = [night(1, "invalid", metric=name, cause=cause) for name, cause in causes.items()]
    results += [*(night(0, metric=name) for name in "abc"), results[-1].dated(day(0))]
    message, _ = send(tmp_path, {name: {"owner": name} for name in causes}, results)
    assert message.title == "aavalid 2026-01-02: 4 broken, 1 still broken"
    assert message.body.count("•") == 3
    assert (
        "Owner: a, b, c\n• Broken since 2026-01-02: 3 metrics of the source s, for one cause, outliers (a, b, c)."
        in message.body
    )
    assert "Invalid in 1 of its last 2 checks." in message.body


@pytest.mark.parametrize(("keys", "why"), [({}, "The data changed"), ({"cap": "p99"}, "cap: p99 was added")])
def test_a_recovery_says_whether_the_data_or_the_definition_changed(tmp_path, keys, why):
    send(tmp_path, {"m": {}}, [night(0, "invalid")])
    message, _ = send(tmp_path, {"m": keys}, [night(1), night(2), night(3)])
    assert why in message.body
    assert "Invalid in 1 of its last 4 checks." in message.body


@pytest.mark.parametrize("service", SERVICES)
def test_no_service_is_sent_a_mention_or_markup(tmp_path, server, service):
    text = " ".join(MARKUP)
    results = [night(0, "error", metric=text, reason=f"{text} https://trap.example")]
    send(tmp_path, {text: {"owner": text}}, results, [SERVICES[service]])
    posted = json.dumps(server.received, ensure_ascii=False).replace("\\\\", "")
    assert posted.count("everyone") >= 3
    assert not re.search(r"@|<[!/a-z]|[*`~|]|\]\((?!file:)|https://trap|\"mention|allow_mentions", posted)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*MARKUP, " ", "word", "]", "[", "(", ":", "\u202e"])).map("".join))
def test_escaped_text_renders_as_one_plain_paragraph(text):
    html = markdown_to_html(f"Owner: {escaped(text)}")
    assert re.findall("<.*?>", html) == ["<p>", "</p>"]
    assert not re.search("[@\n\u202e]|&lt;", html)


def test_ordinary_names_are_left_alone():
    for text in ("net_revenue_usd[country=UK] at 90/10: 4.9% (p99)", "Umsatz für R&D"):
        assert escaped(text) == text
