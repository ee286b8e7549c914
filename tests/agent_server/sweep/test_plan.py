import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_server.cli import main
from agent_server.core.flat_settings import flatten_settings
from agent_server.server.launch import ROOM_ENV_COUNT
from agent_server.settings import resolve_settings
from agent_server.sweep.file import SweepFile, read_sweep
from agent_server.sweep.plan import SCHEDULES, plan_jobs
from tests.agent_server.server import tiny_agent
from tests.agent_server.server.harness import ROOT

TWO_ROOM = 'missions = ["two-room"]\n'
TINY = f'[settings]\nagent = "{tiny_agent.NAME}"\n'


def plan_from_text(directory, text):
    (directory / "sweep.toml").write_text(text, encoding="utf-8", newline="")
    return plan_jobs(read_sweep(directory / "sweep.toml"), directory)


def test_every_variant_runs_at_every_point_with_every_seed(tmp_path):
    jobs = plan_from_text(
        tmp_path,
        f"""{TWO_ROOM}seeds = [4, 2]
        {TINY}learning = {{ batch = 8, gamma = 0.5 }}
        [grid]
        "learning.rate" = [0.1, 0.2]
        network.width = [16]
        [[variants]]
        label = "Plain"
        [[variants]]
        label = "Big batch"
        learning.batch = 64
        """,
    )
    actual = [(job.settings.seed, job.settings.learning.batch, job.settings.learning.rate) for job in jobs]
    assert actual == [(seed, batch, rate) for seed in (4, 2) for batch in (8, 64) for rate in (0.1, 0.2)]
    assert {(job.settings.learning.gamma, job.settings.network.width, job.episodes) for job in jobs} == {
        (0.5, 16, 100)
    }
    assert (jobs[3].label, jobs[3].name) == (
        "Big batch, learning.rate=0.2",
        "big-batch-learning.rate=0.2-seed4",
    )


def test_missions_are_found_beside_the_file_and_take_their_own_backend(tmp_path):
    for suffix in (".xml", ".toml"):
        shutil.copy(ROOT / "missions" / f"two-room{suffix}", tmp_path / f"mine{suffix}")
    jobs = plan_from_text(tmp_path, f'missions = ["mine.xml", "four-rooms"]\n{TINY}')
    assert [(job.mission.to_mission().name, job.backend) for job in jobs] == [
        ("mine", "sim"),
        ("four-rooms", "grid"),
    ]


def test_a_run_gets_the_defaults_that_cairn_train_gives_its_mission(tmp_path):
    jobs = plan_from_text(tmp_path, f'missions = ["two-room", "four-rooms"]\n{TINY}')
    assert [job.settings.envs for job in jobs] == [1, ROOM_ENV_COUNT]


def test_a_file_saved_on_windows_gives_the_same_runs(tmp_path):
    text = f"{TWO_ROOM}seeds = [1, 2]\n\n{TINY}"
    assert plan_from_text(tmp_path, "\ufeff" + text.replace("\n", "\r\n")) == plan_from_text(tmp_path, text)


def test_shortening_scales_the_presets_schedules_but_not_the_files(tmp_path):
    text = 'agents = ["dqn"]\nshortened_from = 1_000_000\n[settings]\npreset = "paper"\nticks = 10_000\n'
    (job,) = plan_from_text(tmp_path, f"{TWO_ROOM}{text}replay.beta_steps = 77")
    flat_settings = flatten_settings(job.settings.model_dump())
    assert [flat_settings[name] for name in SCHEDULES] == [
        500,
        100,
        10_000,
        77,
        100,
        20,
        10_000,
        100,
    ]  # dqn has no meta


def test_the_papers_comparison_changes_only_the_declared_settings():
    short, full = (
        plan_jobs(read_sweep(ROOT / "benchmarks" / name), ROOT) for name in ("paper.toml", "paper-full.toml")
    )
    assert len({job.settings.ticks for job in short}) == 1
    assert sorted((job.settings.agent, job.settings.replay.prioritized) for job in short) == [
        ("dqn", False),
        ("drqn", False),
        ("hg-dagger-dqn", False),
        ("hg-dagger-dqn", True),
        ("hg-dagger-drqn", False),
    ]
    assert [job.label for job in full] == [job.label for job in short] * 5
    for jobs, allowed in ((short, SCHEDULES), (full, ())):
        for job in jobs:
            paper = flatten_settings(
                resolve_settings({"agent": job.settings.agent, "preset": "paper"}).model_dump()
            )
            changed = {
                name
                for name, value in flatten_settings(job.settings.model_dump()).items()
                if value != paper[name]
            }
            assert changed <= {"seed", "ticks", "threads", "early_stop", "replay.prioritized", *allowed}


@pytest.mark.parametrize("path", sorted((ROOT / "benchmarks").glob("*.toml")), ids=lambda path: path.name)
def test_every_benchmark_is_a_valid_sweep(path):
    assert plan_jobs(read_sweep(path), path.parent)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.text(min_size=1, max_size=100).filter(lambda label: label.strip().isprintable() and label.strip()))
def test_any_label_gives_a_valid_directory_name(label):
    sweep = SweepFile(missions=["four-rooms"], variants=[{"label": label, "agent": tiny_agent.NAME}])
    (job,) = plan_jobs(sweep, ROOT)
    assert len(job.name.encode()) < 130 and job.name[0] not in ".-" and not set(job.name) & set('/\\:*?"<>| ')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "missions: Field required"),
        ("missions = [", "cannot read"),
        ('missions = ["two-rom"]', "two-room"),
        (TWO_ROOM + "seed = [1]", "did you mean seeds?"),
        (TWO_ROOM + "ticks = 5", "settings go in [settings]"),
        (TWO_ROOM + "seeds = 5", "seeds: Input should be a valid list"),
        (TWO_ROOM + "seeds = [1, 1]", "given twice"),
        (TWO_ROOM + "seeds = [-1]", "setting seed = -1"),
        (TWO_ROOM + 'backend = "malmo"', "'sim' or 'grid'"),
        (TWO_ROOM + 'agents = ["dqn", "drqm"]', "did you mean drqn?"),
        (TWO_ROOM + "[settings]\nseed = 3", "list `seeds"),
        (TWO_ROOM + '[settings]\nexpert = "nowhere:label"', "cannot import nowhere:label"),
        (TWO_ROOM + '[settings]\nlearning.rate = 1\n"learning.rate" = 2', "learning.rate is given twice"),
        (TWO_ROOM + "[grid]\nlearning.rat = [1, 2]", "did you mean learning.rate?"),
        (TWO_ROOM + "[grid]\nown.rate = [1, 2]", "own is for installed agents"),
        (TWO_ROOM + "[grid]\nlearning.rate = 1", "needs a list"),
        (TWO_ROOM + "[grid]\nlearning.gamma = [0.9, 1.5]", "learning.gamma=1.5: setting learning.gamma"),
        (TWO_ROOM + 'agents = ["dqn"]\n[[variants]]\nlabel = "a"\nagent = "drqn"', "a: agent is set both"),
        (
            TWO_ROOM + '[[variants]]\nlabel = "a b"\n[[variants]]\nlabel = "A/B"',
            "share the directory a-b-seed0",
        ),
        (TWO_ROOM + "[[variants]]\nticks = 5", "label: Field required"),
        (TWO_ROOM + "shortened_from = 10\n[settings]\nticks = 11", "above shortened_from"),
        (TWO_ROOM + "[grid]\n" + "".join(f"a{n} = [1, 2]\n" for n in range(40)), "the limit is 10,000"),
        ('missions = ["four-rooms"]\nbackend = "sim"', "only the grid backend"),
        pytest.param("#" * 2**21, "too large", id="huge"),
    ],
)
def test_a_bad_sweep_is_rejected_before_anything_starts(tmp_path, capsys, text, message):
    (tmp_path / "sweep.toml").write_text(text)
    with pytest.raises(SystemExit) as exit_info:
        main(["sweep", str(tmp_path / "sweep.toml"), "--out", str(tmp_path / "out")])
    assert exit_info.value.code == 2 and message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
