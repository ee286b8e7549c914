"""The commands of docs/experiments.md that train run in tests/agent_server/sweep and tests/examples."""

import tomllib

from agent_server.cli import main
from agent_server.report.learning import CHARTS
from agent_server.sweep.file import SweepFile
from agent_server.sweep.plan import SCHEDULES, plan_jobs
from tests.docs.pages import ROOT, read_code_blocks

PAGE = "docs/experiments.md"


def test_the_sweep_files_on_the_page_have_the_runs_that_it_says(tmp_path, monkeypatch, capsys):
    product, variants = (
        block.text
        for block in read_code_blocks(PAGE)
        if (block.heading, block.language) == ("Sweeps", "toml")
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "replay.toml").write_text(product, encoding="utf-8")
    main(["sweep", "replay.toml", "--dry-run"])
    assert capsys.readouterr().out.count("to do") == 12 and not (tmp_path / "runs").exists()
    jobs = plan_jobs(SweepFile(missions=["two-room"], **tomllib.loads(variants)), tmp_path)
    assert [job.settings.learning.double for job in jobs] == [False, True]


def test_the_page_names_every_key_schedule_and_curve():
    text = (ROOT / PAGE).read_text(encoding="utf-8").replace("[", "").replace("]", "")
    names = [*SweepFile.model_fields, *SCHEDULES, *(chart.name for chart in CHARTS)]
    assert [name for name in names if f"`{name}`" not in text] == []
