import re
import shutil
from pathlib import Path

import pytest

from netloupe.settings import FIELDS, OWN_FLAGS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {
    f"{page.name}-{i}": code
    for page in PAGES
    for i, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.mark.parametrize("name", BLOCKS)
def test_an_example_runs_and_its_assertions_hold(name, bookings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bookings").mkdir()
    for part in ("train", "test"):
        shutil.copy(bookings, f"bookings/{part}.txt")
    exec(BLOCKS[name], {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_setting_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in FIELDS if f"`{name}`" not in text and name not in OWN_FLAGS] == []
