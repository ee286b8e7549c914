import re

import pytest

from env_bridge.mission import limits
from tests.docs.pages import ROOT, read_code_blocks, run_page
from tests.env_bridge.mission.samples import make_room_mission


@pytest.mark.timeout(900)
def test_the_tutorial_leads_from_an_empty_directory_to_a_trained_agent(tmp_path):
    replacements = {"--out runs": "--ticks 15000 --out runs"}
    outputs = run_page("docs/tutorial.md", tmp_path, skip=["cairn play"], swap=replacements)
    score = next(output for command, output in outputs.items() if command.startswith("cairn eval"))
    assert int(re.search(r"every subgoal: (\d+)%", score)[1]) >= 70, score
    assert all((tmp_path / name).stat().st_size > 1000 for name in ("map.png", "frame.png", "garden.mp4"))


def test_the_reference_pages_examples_work(tmp_path):
    run_page("docs/missions.md", tmp_path, headings=["Gymnasium", "MarLO's missions"], skip=["cairn train"])
    toml = next(block.text for block in read_code_blocks("docs/missions.md") if block.language == "toml")
    assert [subgoal.name for subgoal in make_room_mission(toml=toml).subgoals] == ["axe", "second room"]


def test_the_stated_limits_are_the_real_ones():
    table = (ROOT / "docs/missions.md").read_text(encoding="utf-8").partition("## Limits")[2]
    stated = [int(number.replace(",", "")) for number in re.findall(r"\| ([\d,]+)(?: MiB| ticks)? \|", table)]
    assert stated == [
        limits.MAX_FILE_BYTES >> 20,
        limits.MAX_NESTING,
        limits.MAX_DRAWN_BLOCKS,
        limits.MAX_LINE_BLOCKS,
        limits.MAX_HANDLER_ENTRIES,
        limits.MAX_COORDINATE,
        limits.MAX_EPISODE_TICKS,
        limits.MAX_VIDEO_SIDE,
        limits.MAX_SUBGOALS,
        limits.MAX_ITEMS,
    ]
