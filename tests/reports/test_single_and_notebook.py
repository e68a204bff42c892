import re

import numpy as np
import pytest

import aavalid
from aavalid.analysis.checks import analyse
from aavalid.model.metric_data import MetricData
from aavalid.model.settings import MetricSettings
from aavalid.reports.notebook import results_html
from aavalid.reports.single import render_single

HOST = "<h2>Host</h2><p class='note valid'>a <a href='#'>b</a></p><pre>c</pre><table><tr><td>d</td></tr></table>"
HOST_STYLES = """[document.documentElement, document.body, ...document.querySelectorAll('#host *')].map(element => {
    const style = getComputedStyle(element);
    return [...style, '--tone'].filter(name => !/size|height|origin/.test(name) || name == 'font-size')
        .map(name => style.getPropertyValue(name)).join();
})"""


@pytest.fixture
def everything(models):
    return [result for results in models.values() for result in results]


def test_the_single_page_stands_alone_with_the_worst_first(visit, everything, awkward, tmp_path):
    (tmp_path / "check.html").write_text(render_single(everything, awkward), encoding="utf-8")
    page = visit(tmp_path / "check.html", viewport={"width": 360, "height": 740})
    assert page.inner_text("h1") == awkward
    verdicts = page.locator(".summary .state").all_inner_texts()
    assert (len(verdicts), verdicts[0], verdicts[-1]) == (len(everything), "Invalid", "Valid")
    plotted = [result for result in everything if result.histograms and result.split != "34/33/33 (C)"]  # as (B)
    assert page.locator(".plots svg[role=img]").count() == 3 * len(plotted)
    assert page.locator(".planted").count() == 0
    assert page.locator(".remedies pre").first.inner_text().startswith("--")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_notebook_output_shows_plots_and_leaves_its_host_alone(visit, models, everything, tmp_path):
    (tmp_path / "notebook.html").write_text(f"<!doctype html><div id=host>{HOST}</div><div id=cell></div>")
    page = visit(tmp_path / "notebook.html")
    before = page.evaluate(HOST_STYLES)

    page.evaluate("html => cell.innerHTML = html", results_html(models["outlier"][:1]))
    assert page.locator(".plots svg[role=img]:visible").count() == 3
    assert page.locator(".plots .plot").first.bounding_box()["height"] == 160  # our styles do apply inside
    assert page.evaluate(HOST_STYLES) == before
    assert re.match(r"\w+=", page.locator(".remedies pre").first.inner_text())

    page.evaluate("html => cell.innerHTML = html", results_html(everything))
    assert page.locator(".summary .state").count() == len(everything)
    page.add_style_tag(content=".cell:not(.other) th { text-align: right }")  # as specific as Jupyter's rule
    page.evaluate("cell.className = 'cell'")
    assert page.locator(".summary th").first.evaluate("th => getComputedStyle(th).textAlign") == "left"
    assert page.locator("#cell :is(script, [id], .planted)").count() == 0


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        (np.arange(5.0), {}),
        (np.arange(500.0) * 1e-30, {"alpha": 0.25}),
        (np.arange(500.0) * -1e30, {"alternative": "less"}),
        (np.arange(500.0) - 249.5, {"size": 5_000}),
        (np.arange(500.0) % 3, {"quantile": 0.9}),
        (np.arange(500.0) ** 9, {"test": "mann_whitney", "splits": ["1/99"]}),
        (np.append(np.zeros(499), 1), {"alpha": 0.0005}),
    ],
)
def test_odd_data_is_drawn_with_real_numbers(values, settings):
    results = analyse("odd", MetricData(values), MetricSettings(column="x", simulations=1_000, **settings))
    html = render_single(results, "odd")
    assert results[0].verdict != "error"
    assert not re.search(r"\b(nan|inf|None(?! of))\b", html.partition("<main>")[2])


def test_a_notebook_shows_a_real_experiments_problem_and_scorecard():
    results = aavalid.validate({"arm": ["old"] * 300 + ["new"] * 150, "x": np.arange(450) % 7}, "x", arm="arm")
    html = results_html(results, results.experiment, ["<a note>"])
    assert "300 in old" in html
    assert html.index("sizes don&#39;t fit the plan") < html.index("Trust it?") < html.index("&lt;a note&gt;")
