import pytest

from aavalid.reports.notebook import result_html, results_html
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
    assert page.locator(".plots svg[role=img]").count() == 3 * sum(bool(result.histograms) for result in everything)
    assert page.locator(".planted").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_notebook_output_shows_plots_and_leaves_its_host_alone(visit, models, everything, tmp_path):
    (tmp_path / "notebook.html").write_text(f"<!doctype html><div id=host>{HOST}</div><div id=cell></div>")
    page = visit(tmp_path / "notebook.html")
    before = page.evaluate(HOST_STYLES)

    page.evaluate("html => cell.innerHTML = html", result_html(models["outlier"][0]))
    assert page.locator(".plots svg[role=img]:visible").count() == 3
    assert page.locator(".plots .plot").first.bounding_box()["height"] == 160  # our styles do apply inside
    assert page.evaluate(HOST_STYLES) == before

    page.evaluate("html => cell.innerHTML = html", results_html(everything))
    assert page.locator(".summary .state").count() == len(everything)
    assert page.locator("#cell :is(script, [id], .planted)").count() == 0
