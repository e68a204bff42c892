"""A fault at each request of a night, and stores that can't be used."""

import itertools
import traceback

import pytest

from aavalid.errors import AavalidError
from aavalid.history.ownership import claim
from aavalid.history.store import History
from aavalid.storage import lease
from aavalid.storage.location import BucketUrl
from aavalid.storage.opening import open_folder
from tests.flows.processes import free_port
from tests.history.nights import day, night
from tests.minio import KEY_ID
from tests.storage.proxy import DROP, LOSE_ANSWER
from tests.storage.runs import ask_copy, catalog_at, every_provider, parts_of, run_night

STORED = "select as_of, change, count(*) from results join draws using (as_of) group by all order by all"
BOTH_NIGHTS = [(day(0), "new", 5), (day(1), "regressed", 5)]


def no_fault(request):
    return None


@pytest.fixture
def faulty_nights(store, tmp_path, monkeypatch):
    """For each chosen request of the second night, a fresh copy of the first night, with a fault set for it."""
    monkeypatch.setattr(lease, "SILENCE_SECONDS", 0.2)
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 600)  # A heartbeat would shift the requests' numbers.
    first, folder = catalog_at(store.url, tmp_path), open_folder(store.url)
    run_night(first, [night(0)], [])
    files = {
        n: folder.read(n) for sub in ("", "history.duckdb.parts", "site", "site/metrics") for n in folder.names(sub)
    }
    store.proxy.requests.clear()
    run_night(first, [night(1, "invalid")], [])
    requests = list(store.proxy.requests)
    assert len(requests) > 40

    def nights(is_chosen, fault_at):
        """`fault_at` takes the number of requests since the chosen one."""
        # The same four requests probe the store three times, and the first four stand for all.
        probes = [number for number, request in enumerate(requests) if request.name == ".aavalid-probe"]
        for number in [n for n, request in enumerate(requests) if is_chosen(request) and n not in probes[4:]]:
            store.proxy.rule, place = no_fault, store.url / f"fault at {number}"
            for name, content in files.items():
                open_folder(place).write(name, content)
            count = itertools.count()
            store.proxy.rule = lambda _, at=number, count=count: fault_at(next(count) - at)
            print(f"fault at request {number}: {requests[number].method} {requests[number].name}")
            yield catalog_at(place, tmp_path)

    return nights


def fails_or_says_so(catalog, messages):
    try:
        return bool(run_night(catalog, [night(1, "invalid")], messages).failures)
    except AavalidError:
        return True


def test_a_run_that_is_cut_off_after_any_write_leaves_all_whole_for_the_next(store, faulty_nights):
    """No later request gets through, so for the bucket this is the same as a kill."""

    def cut_off(since):
        return None if since < 0 else DROP if since else LOSE_ANSWER

    for catalog in faulty_nights(lambda request: request.writes and "probe" not in request.name, cut_off):
        messages = []
        assert fails_or_says_so(catalog, messages)
        store.proxy.rule = no_fault
        assert ask_copy(catalog.history, STORED)[0] in (BOTH_NIGHTS[:1], BOTH_NIGHTS)
        assert open_folder(catalog.report_dir).read("index.html").rstrip().endswith(b"</html>")

        assert not fails_or_says_so(catalog, messages)
        assert [message.title for message in messages] == [f"aavalid {day(1)}: 1 broken"]
        assert [date for date, _ in parts_of(catalog)] == [str(day(number)) for number in (0, 0, 1, 1)]
        assert b'"regressed"' in open_folder(catalog.report_dir).read("results.json")


def test_one_lost_answer_to_any_write_costs_nothing(faulty_nights):
    for catalog in faulty_nights(lambda request: request.writes, lambda since: None if since else LOSE_ANSWER):
        messages = []
        history = run_night(catalog, [night(1, "invalid")], messages)
        assert (history.stored[0].change, history.failures, len(messages)) == ("regressed", [], 1)
        assert history.snapshot().series[0].timeline.change.tolist() == ["new", "regressed"]


def test_a_store_that_fails_from_any_read_on_is_an_error_and_never_an_empty_history(store, faulty_nights):
    for catalog in faulty_nights(lambda request: not request.writes, lambda since: 503 if since >= 0 else None):
        assert fails_or_says_so(catalog, [])
        store.proxy.rule = no_fault
        assert History(catalog).snapshot().series[0].timeline.change.tolist() in (["new"], ["new", "regressed"])


def refusal_of(use):
    """All that a log could show of it."""
    with pytest.raises(AavalidError) as refusal:
        use()
    return "".join(traceback.format_exception(refusal.value))


@every_provider
@pytest.mark.parametrize(
    ("fault", "said"),
    [(403, "refused the request (403"), (500, "failed (500"), (DROP, "did not answer, or the request failed.")],
)
def test_a_store_that_refuses_is_an_error_that_holds_no_credential(store, tmp_path, fault, said):
    catalog, store.proxy.rule = catalog_at(store.url, tmp_path), lambda request: fault
    for use in (lambda: claim(catalog, History(catalog)), History(catalog).verify, History(catalog).exists):
        text = refusal_of(use)
        assert said in text
        assert str(store.url) in text
        assert not [secret for secret in (KEY_ID, "Signature", "SharedKey", "Bearer") if secret in text]


@every_provider
def test_a_listing_that_is_refused_is_not_taken_for_a_missing_bucket(store):
    store.proxy.rule = lambda request: 403
    assert "refused the request (403" in refusal_of(open_folder(store.url).names)


@every_provider
def test_a_missing_bucket_is_not_an_empty_history(store, tmp_path):
    catalog = catalog_at(BucketUrl(store.url.scheme, "misspelt"), tmp_path)
    for use in (lambda: claim(catalog, History(catalog)), History(catalog).verify):
        assert "Check its name" in refusal_of(use)


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("AWS_SECRET_ACCESS_KEY", "hunter2", "refused the request (403 SignatureDoesNotMatch"),
        ("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}", "did not answer"),
        ("AWS_ENDPOINT_URL", "hunter2", "usable credentials and settings"),
        ("AWS_PROFILE", "misspelt", "ProfileNotFound"),
    ],
    ids=["key", "down", "endpoint", "profile"],
)
def test_wrong_settings_are_named(store, tmp_path, monkeypatch, variable, value, said):
    monkeypatch.setenv(variable, value)
    text = refusal_of(History(catalog_at(store.url, tmp_path)).verify)
    assert said in text
    assert "hunter2" not in text


@every_provider
@pytest.mark.parametrize("ignored", ["create", "replace"])
def test_a_store_that_ignores_either_conditional_write_is_refused(store, tmp_path, ignored):
    def ignore(request):
        generation = request.headers["x-goog-if-generation-match"]
        creates = request.headers["if-none-match"] or generation == "0"
        replaces = request.headers["if-match"] or generation not in (None, "0")
        return 200 if (creates if ignored == "create" else replaces) else None

    catalog, store.proxy.rule = catalog_at(store.url, tmp_path), ignore
    assert "ignores conditional writes" in refusal_of(lambda: claim(catalog, History(catalog)))
    assert "ignores conditional writes" in refusal_of(lambda: History(catalog).store([night(0)]))
    assert not History(catalog).exists()


@every_provider
def test_read_access_is_enough_for_a_trial_and_stops_a_run_before_its_work(store, tmp_path):
    run_night(catalog_at(store.url, tmp_path, {"m": {}, "n": {}}), [night(0), night(0, metric="n")])
    store.proxy.rule = lambda request: 403 if request.writes else None
    catalog = catalog_at(store.url, tmp_path, {"m": {"cap": "p99"}, "n": {}})
    history = History(catalog)
    history.verify()
    assert history.changed_metrics() == ["m"]
    assert [(r.change, r.redefined) for r in history.preview([night(1, "invalid")])] == [("regressed", True)]
    assert "may read, list, write and delete" in refusal_of(lambda: claim(catalog, history))
