"""An experiment's page, as a product manager sees it."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

import aavalid
from aavalid.reports.experiment_page import render_experiments
from tests.reports.conftest import AWKWARD, LONG, PHONE

LAPTOP = {"width": 1280, "height": 720}


@pytest.fixture(scope="module")
def frame():
    """The last of 13 metrics has an effect."""
    rng = np.random.default_rng(0)
    is_new = np.arange(2_000) % 5 < 2
    metrics = {f"m{number}": rng.gamma(9, 1, 2_000) for number in range(11)} | {LONG: rng.gamma(9, 1, 2_000)}
    return metrics | {"bought": rng.random(2_000) < 0.2 + 0.1 * is_new, "arm": np.where(is_new, AWKWARD, "control")}


@pytest.fixture
def page_of(frame, tmp_path, visit):
    def open_page(viewport, **keys):
        found = aavalid.validate(frame, arm="arm", diagnose=False, simulations=500, **keys).experiment
        path = tmp_path / "page.html"
        path.write_text(render_experiments([replace(found, name=AWKWARD)], date(2024, 3, 1), []), encoding="utf-8")
        return visit(path, viewport=viewport)

    return open_page


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_first_screen_has_the_problem_and_the_significant_result(page_of, viewport):
    page = page_of(viewport)
    problem, first = page.locator(".verdict.invalid.problem"), page.locator(".scorecard tbody tr").first
    assert "1,200 in control" in problem.inner_text()
    assert [first.locator(cell).inner_text() for cell in ("th", ".outcome", ".state")] == ["bought", "Higher", "No"]
    assert problem.bounding_box()["y"] < first.bounding_box()["y"] < viewport["height"] - 40
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    assert (page.locator("h1").inner_text(), page.locator(".planted").count()) == (AWKWARD, 0)


def test_a_sound_experiment_gives_both_levels_the_lift_and_the_chance_to_win(page_of, frame):
    page = page_of(LAPTOP, split="60/40", inference="bayesian")
    control, new = (frame["bought"][frame["arm"] == arm].mean() for arm in ("control", AWKWARD))
    cells = page.locator(".scorecard tbody tr").first.locator("td").all_inner_texts()
    assert cells[:5] == [f"{control:.1%}", f"{new:.1%}", f"{new / control - 1:+.1%}", "over 99.9%", "Higher"]
    assert cells[5].startswith("Yes")
    assert "Chance to win" in page.locator(".scorecard thead").inner_text()
    assert page.locator(".verdict.invalid").count() == 0
