from statistics import median_high

from hypothesis import given, settings
from hypothesis import strategies as st

from aavalid.messages.edits import edits_text
from aavalid.model.analysis import Analysis
from tests.history.nights import SQL, day, make_history, night, peeked

VERDICTS = ["valid", "borderline", "invalid", "untestable", "error"]
NIGHT = st.tuples(st.sampled_from(VERDICTS), st.sampled_from([1000, 1000, 900, 500, 449, 100]), st.booleans())


def by_the_rules(nights):
    """(change, redefined, broken_since, suspect) for each night, from a plain state machine."""
    sizes, loads, last_definition, broken_since = {False: [], True: []}, [], None, None
    for number, (verdict, ids, definition) in enumerate(nights):
        if verdict == "error":
            yield None, None, None, False
            continue
        usual = [median_high(earlier[-7:]) for earlier in (sizes[definition], loads) if earlier]
        sizes[definition].append(ids)
        loads.append(ids)
        if ids < max(usual, default=0) / 2:
            yield None, None, None, True
            continue
        if verdict == "valid":
            change, broken_since = "recovered" if broken_since else "steady", None
        elif broken_since:
            change = "still_broken"
        elif verdict == "borderline":
            change = "drifting"
        else:
            change, broken_since = "regressed", day(number)
        is_first = last_definition is None
        yield "new" if is_first else change, not is_first and definition != last_definition, broken_since, False
        last_definition = definition


def derived(results):
    return [(result.change, result.redefined, result.broken_since, result.suspect) for result in results]


@settings(max_examples=6)
@given(st.lists(st.lists(NIGHT, min_size=6, max_size=25), min_size=12, max_size=12), st.randoms(use_true_random=False))
def test_any_order_of_backfill_matches_the_state_machine(tmp_path_factory, stories, random):
    folder, names = tmp_path_factory.mktemp("order"), [f"m{number}" for number in range(len(stories))]
    histories = {
        is_edited: make_history(folder, {name: {"cap": "p99"} if is_edited else {} for name in names})
        for is_edited in (False, True)
    }
    runs = {}
    for name, story in zip(names, stories, strict=True):
        for number, (verdict, ids, is_edited) in enumerate(story):
            runs.setdefault((random.randrange(3), is_edited), []).append(night(number, verdict, metric=name, ids=ids))
    for (_, is_edited), results in sorted(runs.items()):
        histories[is_edited].store(results)

    stored = histories[False].results([day(number) for number in range(25)], names)
    for name, story in zip(names, stories, strict=True):
        assert derived(result for result in stored if result.metric == name) == list(by_the_rules(story))


def test_an_episode_from_start_to_end(tmp_path):
    verdicts = ["valid", "borderline", "invalid", "error", "borderline", "untestable", "valid", "valid"]
    results = make_history(tmp_path).preview([night(number, verdict) for number, verdict in enumerate(verdicts)])
    assert [(result.change, result.broken_since) for result in results] == [
        ("new", None),
        ("drifting", None),
        ("regressed", day(2)),
        (None, None),
        ("still_broken", day(2)),
        ("still_broken", day(2)),
        ("recovered", None),
        ("steady", None),
    ]
    assert list(tmp_path.iterdir()) == []


def test_what_redefines_a_metric(tmp_path):
    make_history(tmp_path).store([night(0)])

    def tonight(keys=None, **source):
        return make_history(tmp_path, {"m": keys or {}}, source=source).preview([night(1, "invalid")])[0]

    same = {"seed": 3, "simulations": 500, "owner": "growth", "splits": ["50/50", "90/10"], "alpha": 0.05}
    assert tonight(same, query=f"-- tidied\n{SQL.replace(' from', '   from')}", retries=0).redefined is False
    for result in (tonight({"alpha": 0.01}), tonight(query=f"{SQL} and x > 0"), tonight(window_days=7)):
        assert (result.redefined, result.change) == (True, "regressed")


def test_a_regression_says_what_moved_since_the_last_valid_night(tmp_path):
    history = make_history(tmp_path)
    history.store([night(0, largest=5.0), night(1, largest=10.0), night(2, "borderline", largest=90.0)])
    [result] = history.store([night(3, "invalid", largest=9000.0)]).results
    assert [(moved.name, moved.before, moved.now) for moved in result.moved] == [("largest_value", 10, 9000)]
    assert history.snapshot().series[0].judged == result


def test_a_removed_cap_is_an_edit_and_no_movement_of_the_data(tmp_path):
    capped = night(0, largest=271.0, analysis=Analysis(cap="p99"))  # as format 1 stored it, with no raw figures
    make_history(tmp_path, {"m": {"cap": "p99"}}, source={"window_days": 7}).store([capped])
    edited = make_history(tmp_path, source={"window_days": 14, "query": f"{SQL} and x > 0"})
    for result in edited.store([night(number, "invalid", largest=250_000.0) for number in (1, 2)]).results:
        assert result.moved == ()
        assert edits_text(result) == (
            "Its definition changed: cap: p99 was removed; window_days went from 7 to 14; the SQL was edited."
        )


def test_where_the_team_peeks_changes_and_flags_go_by_the_last_look(tmp_path):
    results = make_history(tmp_path).preview([peeked(0), peeked(1), peeked(2, "invalid", cause="outliers"), peeked(3)])
    assert {result.verdict for result in results} == {"invalid"}
    assert [result.change for result in results] == ["new", "steady", "regressed", "recovered"]
    assert [result.is_flagged for result in results] == [False, False, True, False]
