import json
import re

import pytest
from apprise.conversion import markdown_to_html
from hypothesis import given, settings
from hypothesis import strategies as st

from aavalid.alerts.dispatch import send_news
from aavalid.alerts.inert import inert
from aavalid.history.store import History
from aavalid.messages.wording import sentence
from tests.history.nights import make_catalog, night

MARKUP = ["<!channel>", "@everyone", "<at>Team</at>", "<b>", "*", "_", "`", "~~", "||", "\\", "\n# ", "[a](b)", "&lt;"]
SERVICES = {
    "slack": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
    "discord": f"discord://{'1' * 24}/{'t' * 64}",
    "teams": "workflow://127.0.0.1:443/abc123/signature",
}


def send(folder, metrics, results, urls=(), **keys):
    catalog, messages = make_catalog(folder, metrics, alerts={"urls": urls}, **keys), []
    history = History(catalog)
    stored = history.store(results).results
    assert send_news(catalog, history, {"block": messages.append}).failures == []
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


def test_a_bad_night_fits_every_service_and_counts_what_it_leaves_out(tmp_path, server):
    names = [f"net_revenue_{number}_{'x_' * (number % 40)}" for number in range(300)]
    results = [night(0, "invalid", metric=name, false_positive_rate=0.9 - n / 1000) for n, name in enumerate(names)]
    message, _ = send(tmp_path, {name: {"owner": name[:13]} for name in names}, results, [SERVICES["discord"]])
    assert len(message.body) <= 1600
    assert f"And {300 - message.body.count('•')} more" in message.body
    assert "net_revenue_0" in message.body.splitlines()[1]
    [posted] = server.received
    assert 1000 < len(posted["content"]) <= 2000


@pytest.mark.parametrize("service", SERVICES)
def test_no_service_is_sent_a_mention_or_markup(tmp_path, server, service):
    text = " ".join(MARKUP)
    results = [night(0, "error", metric=text, reason=f"{text} https://trap.example")]
    send(tmp_path, {text: {"owner": text}}, results, [SERVICES[service]])
    posted = json.dumps(server.received, ensure_ascii=False).replace("\\\\", "")
    assert posted.count("everyone") >= 3
    assert not re.search(r"@|<[!/a-z]|[*`~|]|\]\(|https://trap|\"mention|allow_mentions", posted)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*MARKUP, " ", "word", "]", "[", "(", ":", "\u202e"])).map("".join))
def test_inert_text_renders_as_one_plain_paragraph(text):
    html = markdown_to_html(f"Owner: {inert(text)}")
    assert re.findall("<.*?>", html) == ["<p>", "</p>"]
    assert not re.search("[@\n\u202e]|&lt;", html)


def test_ordinary_names_are_left_alone():
    for text in ("net_revenue_usd[country=UK] at 90/10: 4.9% (p99)", "Umsatz für R&D"):
        assert inert(text) == text
