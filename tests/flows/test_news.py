"""Alerts and events, as a run sends them."""

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.notifications import CustomWebhookNotificationBlock

from tests.flows.shop import BEFORE, BREAKS, FIRST, STILL


def test_a_regression_is_one_event_and_one_alert(aavalid, shop, server, webhook):
    shop.edit(alerts={"urls": [f"json://{webhook.address}"]}, metrics={"spiky": shop.metric("spiky", owner="growth")})
    aavalid("run", "--as-of", BEFORE)
    assert not webhook.received

    aavalid("run", "--as-of", BREAKS)
    [event] = server.events(server.last_run())
    assert (event["event"], event["resource"]["aavalid.owner"]) == ("aavalid.metric.regressed", "growth")
    assert (event["payload"]["metric"], event["payload"]["as_of"]) == ("spiky", str(BREAKS))

    aavalid("run", "--as-of", STILL)
    assert not server.events(server.last_run())
    [alert] = webhook.received
    assert "spiky" in alert


def test_backfills_and_trials_send_nothing(aavalid, shop, server, webhook):
    shop.edit(alerts={"urls": [f"json://{webhook.address}"]})
    for command in (["backfill", "--from", FIRST, "--to", BREAKS], ["run", "--as-of", BREAKS, "--no-store"]):
        assert aavalid(*command).code == 1
        assert "spiky" in server.summary(server.last_run())
        assert not server.events(server.last_run())
    assert not webhook.received


def test_a_block_that_fails_fails_the_run_and_is_tried_again(aavalid, shop, webhook):
    address = f"http://{webhook.address}/token-in-the-path"
    block = CustomWebhookNotificationBlock(name="team", url=address, json_data={"text": "{{subject}}: {{body}}"})
    block.save("team", overwrite=True)
    shop.edit(alerts={"blocks": ["custom-webhook/team"]})

    webhook.status = 500
    refused = aavalid("run", "--as-of", BREAKS)
    assert refused.code == 2
    assert "custom-webhook/team" in refused.err
    assert "token-in-the-path" not in refused.err
    assert shop.reported()["spiky", BREAKS] == "invalid"

    webhook.status = 200
    assert [aavalid("run", "--as-of", night).code for night in (STILL, STILL)] == [0, 0]
    assert ["spiky" in alert for alert in webhook.received] == [True]


def test_a_block_that_does_not_exist_is_named(aavalid, shop):
    shop.edit(alerts={"blocks": ["slack-webhook/nobody"]})
    ran = aavalid("run", "--as-of", BREAKS)
    assert ran.code == 2
    assert "slack-webhook/nobody" in ran.err
    assert "no such block" in ran.err


def test_a_block_that_is_async_only_is_awaited(aavalid, shop):
    bodies = []

    class Pager(NotificationBlock):
        async def notify(self, body, subject=None):
            bodies.append(body)

    Pager().save("team")
    shop.edit(alerts={"blocks": ["pager/team"]})
    assert aavalid("run", "--as-of", BREAKS).code == 1
    assert ["spiky" in body for body in bodies] == [True]
