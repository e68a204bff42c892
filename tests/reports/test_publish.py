import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from aavalid.history.store import History
from aavalid.messages.page_names import page_path
from aavalid.reports.publish import ReportError, publish
from aavalid.reports.site import render_history

KILLED_RENDER = """
import os, pathlib, signal, sys
from aavalid.reports.publish import publish
def files():
    yield "index.html", "half of a report"
    os.kill(os.getpid(), signal.SIGKILL)
publish(pathlib.Path(sys.argv[1]), files())
"""


@pytest.fixture
def folder(site, tmp_path):
    return shutil.copytree(site, tmp_path / "site")


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def page(address, text):
    return address, f'<meta name="aavalid-page" content="{address}">{text}'


def test_a_failed_render_changes_nothing(folder):
    def files():
        yield page("index.html", "half of a report")
        raise OSError(28, "No space left on device")

    before = contents(folder)
    with pytest.raises(ReportError, match="No space left"):
        publish(folder, files())
    assert contents(folder) == before


def test_a_killed_render_leaves_the_report_whole_and_the_next_one_tidies_up(folder, catalog):
    before = contents(folder)
    assert subprocess.run([sys.executable, "-c", KILLED_RENDER, folder]).returncode == -signal.SIGKILL
    assert contents(folder).items() > before.items()
    render_history(catalog, History(catalog), out_dir=folder)
    assert contents(folder) == before


def test_overlapping_renders_leave_one_whole_report(tmp_path):
    def render(number):
        addresses = ["index.html", *(f"metrics/{number}_{n}.html" for n in range(50))]
        publish(tmp_path, (page(address, number) for address in addresses))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(render, range(8)))
    pages = list(tmp_path.rglob("*.html"))
    assert len(pages) == 51
    assert len({path.read_text()[-1] for path in pages}) == 1


def test_only_the_reports_own_old_pages_are_removed(folder):
    theirs = {"notes.txt": b"mine", "metrics/notes.html": b"<p>mine", "metrics/empty.html": b""}
    theirs["metrics/steady_saved.html"] = (folder / "metrics/steady.html").read_bytes()
    for name, data in theirs.items():
        (folder / name).write_bytes(data)
    publish(folder, [page("index.html", "new")])
    assert contents(folder).items() > theirs.items()
    assert not (folder / "metrics/steady.html").exists()


@pytest.mark.parametrize("name", ["index.html", "results.json", "metrics/steady.html"])
def test_someone_elses_file_is_never_replaced(folder, catalog, name):
    (folder / name).write_text('{"results": [1, 2]}')
    before = contents(folder)
    with pytest.raises(ReportError, match=f"{name} is not part of an aavalid report"):
        render_history(catalog, History(catalog), out_dir=folder)
    assert contents(folder) == before


@given(st.sets(st.text(st.sampled_from("aZ_ é収\0\n/\\.[]=")) | st.text("aA_-./", max_size=3), min_size=2))
@example({"revenue", "Revenue", "revenue\n", "revenue ", "../revenue", "nul", "x" * 400, "x" * 401, "收入", "支出"})
def test_addresses_stay_in_the_folder_and_never_collide(names):
    addresses = {page_path(name) for name in names}
    assert len(addresses) == len(names)
    assert all(re.fullmatch(r"metrics/(?!nul\.)[a-z0-9_-]{1,80}\.html", address) for address in addresses)


def test_addresses_are_stable():
    assert page_path("net_revenue") == "metrics/net_revenue.html"
    assert page_path("Net revenue") == "metrics/net_revenue-4d90cc6c2d8f80e5.html"
