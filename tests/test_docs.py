import re
import shutil
from pathlib import Path

import pytest
import typer

import netloupe
from netloupe.cli.commands import app
from netloupe.recipes import registry
from netloupe.settings import FIELDS, OWN_FLAGS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}


@pytest.mark.parametrize("name", [name for name in BLOCKS if BLOCKS[name]])
def test_a_pages_examples_run_and_their_assertions_hold(
    name, bookings, shapes, reversal_table, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_RECIPES", dict(registry._RECIPES))
    Path("bookings").mkdir()
    for part in ("train", "test"):
        shutil.copy(bookings, f"bookings/{part}.txt")
    shutil.copytree(shapes, "photos")
    shutil.copy(reversal_table, "digits.csv")
    for code in BLOCKS[name]:
        exec(code, {})


def test_the_reference_has_every_command_option_and_function():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    for name, command in typer.main.get_command(app).commands.items():
        usage = re.search(rf"netloupe {name}\b.*(\n  .*)*", text)[0]
        options = [o for parameter in command.params for o in parameter.opts if o.startswith("--")]
        assert [option for option in options if option not in usage] == []
    names = [*netloupe.__all__, *(name for name in vars(netloupe.Run) if name[0] != "_")]
    assert [name for name in names if not re.search(rf"`\.?{name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_setting_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in FIELDS if f"`{name}`" not in text and name not in OWN_FLAGS] == []
