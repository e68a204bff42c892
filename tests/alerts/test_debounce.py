"""Each story is a letter per night, and under it what is announced: B for a break, R for a recovery."""

import pytest

from aavalid.alerts.kinds import find_news
from aavalid.alerts.news import Announcement
from tests.history.nights import day, make_history, night

NIGHTS = {
    "v": {},
    "b": {"verdict": "borderline"},
    "e": {"verdict": "invalid", "false_positive_rate": 0.08, "lower_rate": 0.04, "higher_rate": 0.04},  # just over
    "I": {"verdict": "invalid"},
    "k": {
        "verdict": "invalid",
        "false_positive_rate": 0.05,
        "lower_rate": 0.025,
        "higher_rate": 0.025,
        "ks_distance": 0.3,
    },
    "u": {"verdict": "untestable"},
    "!": {"verdict": "error"},
}
STORIES = {
    "a sudden break": ("vvve", "...B"),
    "a short spell of borderline": ("vbbe", "...B"),
    "edging over, and staying": ("bbbeeee", ".....B."),
    "edging over, and back": ("bbbebeebvvv", "..........."),
    "errors are passed over": ("bb!be!ee", ".......B"),
    "a leap from borderline": ("bbbI", "...B"),
    "a leap in the p-values' spread": ("bbbk", "...B"),
    "untestable after borderline": ("bbbu", "...B"),
    "edging over, then a leap": ("bbbeI", "....B"),
    "a relapse is the same incident": ("IvvIvvvI", "B.....RB"),
    "borderline nights don't hold up a recovery for ever": ("IvbvbvI", "B....RB"),
}


@pytest.fixture(scope="module")
def announced(tmp_path_factory):
    history = make_history(tmp_path_factory.mktemp("stories"), {name: {} for name in STORIES})
    history.store(
        [
            night(n, metric=name, **NIGHTS[letter])
            for name, (story, _) in STORIES.items()
            for n, letter in enumerate(story)
        ]
    )
    told, letters = {}, dict.fromkeys(STORIES, "")
    for number in range(max(len(story) for story, _ in STORIES.values())):
        news = {
            item.key.metric: item
            for item in find_news(history.snapshot(day(number)), told)
            if item.key.kind == "broken"
        }
        for item in news.values():
            told[item.key] = Announcement(day(number), delivered=True)
            if item.is_end:
                del told[item.key]
        for name in letters:
            letters[name] += "." if name not in news else "R" if news[name].is_end else "B"
    return letters


@pytest.mark.parametrize("name", STORIES)
def test_what_is_announced_on_which_night(announced, name):
    assert announced[name].rstrip(".") == STORIES[name][1].rstrip(".")


def test_an_edit_that_takes_it_over_the_limit_is_announced_at_once(tmp_path):
    make_history(tmp_path).store([night(number, "borderline") for number in range(3)])
    edited = make_history(tmp_path, {"m": {"cap": "p99"}})
    edited.store([night(3, **NIGHTS["e"])])
    assert len(find_news(edited.snapshot(), {})) == 1
