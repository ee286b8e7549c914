import json
import re

import pytest

from tests.docs.pages import ROOT, run_page
from tests.docs.settings_table import format_rows

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_settings_page_has_every_setting_as_it_is():
    lines = (ROOT / "docs/settings.md").read_text(encoding="utf-8").splitlines()
    assert [row for row in format_rows() if row not in lines] == []


def test_the_settings_page_works_as_typed(tmp_path):
    outputs = run_page("docs/settings.md", tmp_path, swap={"20_000": "200"})
    assert "nanobind: leaked" not in "".join(outputs.values())
    config = (tmp_path / "runs/mine/config.toml").read_text(encoding="utf-8")
    assert "n_step = 5" in config
    assert "double = true" in config


def test_the_readme_trains_a_successful_policy(tmp_path):
    outputs = run_page("README.md", tmp_path, headings=["Use"])
    (score,) = [output for command, output in outputs.items() if "--json" in command]
    assert json.loads(score.splitlines()[-1])["success_rate"] >= 0.8
    assert (tmp_path / "win.mp4").stat().st_size > 10_000


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
