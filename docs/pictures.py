"""Takes the manual's pictures from a new demo. It needs Chromium on the PATH: `python docs/pictures.py`."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

# The picture's name, its page, its width, and the element at whose end it is cut.
PICTURES = [
    ("report.png", "index.html", 1200, "#experiments"),
    ("tutorial-index.png", "index.html", 1200, "#news"),
    ("tutorial-metric.png", "metrics/page_views.html", 1000, ".remedies"),
]
MARGIN = 12

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    subprocess.run([sys.executable, "-m", "aavalid", "demo", folder], check=True)
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
    for name, address, width, last in PICTURES:
        page.set_viewport_size({"width": width, "height": 2000})
        page.goto(f"{Path(folder, 'site').as_uri()}/{address}")
        box = page.locator(last).first.bounding_box()
        clip = {"x": 0, "y": 0, "width": width, "height": box["y"] + box["height"] + MARGIN}
        page.screenshot(path=Path(__file__).with_name(name), clip=clip)
