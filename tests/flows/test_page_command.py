import html
import json
import re
import shlex

from tests.flows.shop import BREAKS


def test_the_command_on_a_metrics_page_gives_its_result_again_and_stores_nothing(aavalid, shop):
    aavalid("run", "--as-of", BREAKS)
    page, stored = (shop.site / "metrics/spiky.html").read_text(), shop.history.read_bytes()
    [shown] = [
        one for one in json.loads((shop.site / "results.json").read_text())["results"] if one["metric"] == "spiky"
    ]
    [command] = re.findall(r">aavalid (run .*?)<", page)
    [again] = aavalid(*shlex.split(html.unescape(command)), "--json").results
    assert (again["as_of"], again["ks_distance"]) == (shown["as_of"], shown["ks_distance"])
    assert shop.history.read_bytes() == stored
