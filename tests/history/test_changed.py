from tests.history.nights import make_history, night


def test_a_gate_checks_what_is_new_or_would_be_checked_differently(tmp_path):
    stored = {name: {} for name in ("same", "old_name", "capped", "split", "segmented", "failed")}
    assert make_history(tmp_path, stored).changed_metrics() == list(stored)
    make_history(tmp_path, {"same": {"cap": "p95"}}).store([night(0, metric="same")])
    make_history(tmp_path, stored).store([night(1, "error" if n == "failed" else "valid", metric=n) for n in stored])
    edited = {
        "same": {"owner": "growth", "seed": 5, "description": "Reworded."},
        "new_name": {"renamed_from": "old_name"},
        "failed": {},
        "capped": {"cap": "p99"},
        "split": {"splits": ["50/50", "90/10"]},
        "segmented": {"segments": ["country"]},
        "added": {},
    }
    assert make_history(tmp_path, edited).changed_metrics() == ["capped", "split", "segmented", "added"]


def test_an_edit_of_the_sql_changes_its_metrics_and_a_comment_does_not(tmp_path):
    make_history(tmp_path).store([night(0)])
    for query, changed in [("select id, x -- note\nfrom t where day < :end", []), ("select id, x from u", ["m"])]:
        assert make_history(tmp_path, source={"query": query}).changed_metrics() == changed
