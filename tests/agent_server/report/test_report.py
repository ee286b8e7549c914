import base64
import csv
import re
import shutil

import lxml.html
import pytest
from PIL import Image, ImageColor

from agent_server import train
from agent_server.cli import main
from agent_server.report.groups import build_comparisons
from agent_server.report.runs import find_runs, read_run
from agent_server.report.trajectories import plot_trajectories
from agent_server.runs.folder import METRICS, read_metrics
from agent_server.runs.sweep_records import EVALUATION, MANIFEST, Evaluation, Manifest
from agent_server.settings import resolve_settings
from env_bridge.mission import load_mission
from tests.agent_server.report.synthetic_runs import make_episode_record, make_run
from tests.agent_server.server.harness import ROOT

LABEL = '=SUM(A1) <b>"x"</b> $\\nope$ 日本'
CURVES = ("success", "reward", "meta-accuracy", "subgoal-success", "subgoal-actions", "subgoal-ticks")


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_evaluation(run, ticks, rate):
    rates = {"success_rate": rate, "all_subgoals_rate": rate / 2, "subgoals": {}}
    Evaluation(ticks=ticks, episodes=100, mean_ticks=90, mean_return=1, **rates).write_json(run / EVALUATION)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    sweep = tmp_path_factory.mktemp("sweep")
    for seed, (duration, rate) in enumerate([(20, 0.5), (30, 0.6), (40, 0.7)]):
        attempts = [("axe", True, True, duration), ("log", seed > 0, False, 60)]
        records = [
            make_episode_record(100, attempts=attempts, labels=2),
            make_episode_record(200, succeeded=True, attempts=attempts, labels=4),
        ]
        records[1]["notes"]["splits"] = [{"subgoal": "goal", "at": "<b>apple", "position": [seed, 4, 9.5]}]
        write_evaluation(make_run(sweep / f"z{seed}", records, seed=seed), 200, rate)
    flat = make_run(sweep / "flat", [make_episode_record(100)], state="running", agent="dqn")
    with (flat / METRICS).open("a") as file:
        file.write('{"type": "episode", "ticks": 2')
    labels = {f"z{seed}": LABEL for seed in range(3)}
    Manifest(title="<i>Title</i>", note="<script>1</script>", labels=labels).write_json(sweep / MANIFEST)
    main(["report", str(sweep)])
    return sweep / "report"


def test_the_page_holds_every_figure_and_needs_no_other_file(report):
    page = lxml.html.parse(report / "report.html").getroot()
    links = [link for _, _, link, _ in page.iterlinks()]
    assert all(link.startswith("data:") for link in links)
    embedded = {base64.b64decode(link.partition(",")[2]) for link in links}
    for name in (*CURVES, "expert-labels", "paths-1", "paths-2"):
        assert {(report / f"{name}.{kind}").read_bytes() for kind in ("png", "csv")} <= embedded
        with Image.open(report / f"{name}.png") as image:
            assert len(image.getcolors(2**24)) > 50 and read_csv_rows(report / f"{name}.csv")


def test_the_figures_have_the_runs_numbers(report):
    def get_last_row(name, **filters):
        group_rows = (row for row in read_csv_rows(report / f"{name}.csv") if "SUM" in row["group"])
        return [row for row in group_rows if filters.items() <= row.items()][-1]

    axe = get_last_row("subgoal-ticks", subgoal="axe")
    assert [float(axe[name]) for name in ("ticks", "mean", "low", "high", "seeds")] == pytest.approx(
        [200, 30, 5.159, 54.841, 3], abs=0.001
    )
    assert get_last_row("subgoal-actions", subgoal="log")["mean"] == "120"
    assert get_last_row("subgoal-success", subgoal="log")["mean"] == "0"
    assert float(get_last_row("meta-accuracy")["mean"]) == pytest.approx(5 / 6)
    assert get_last_row("reward")["mean"] == "0.5"
    assert (get_last_row("expert-labels")["labels"], get_last_row("expert-labels")["mean"]) == ("4", "0.5")


def test_the_table_has_scores_with_intervals_and_marks_the_unfinished(report):
    sweep_group, flat = read_csv_rows(report / "groups.csv")
    assert [float(sweep_group[f"success_rate{end}"]) for end in ("", "_low", "_high")] == pytest.approx(
        [0.6, 0.352, 0.848], abs=0.001
    )
    assert (flat["group"], flat["unfinished"], flat["ticks"], flat["success_rate"]) == ("dqn", "1", "100", "")
    text = " ".join(lxml.html.parse(report / "report.html").getroot().text_content().split())
    assert "60% 35% to 85%" in text and "1 unfinished" in text


def test_splits_are_listed_and_marked_on_the_map(report):
    assert [(row["ticks"], row["at"], row["x"]) for row in read_csv_rows(report / "splits.csv")] == [
        ("200", "<b>apple", seed) for seed in "012"
    ]
    for name, has_star in (("paths-1", True), ("paths-2", False)):
        with Image.open(report / f"{name}.png") as image:
            above_legend = image.convert("RGB").crop((0, 0, image.width, image.height * 3 // 4))
            assert (
                ImageColor.getrgb("gold") in {rgb for _, rgb in above_legend.getcolors(2**24)}
            ) == has_star


def test_a_mission_that_only_minecraft_can_build_has_paths_without_a_map(tmp_path):
    xml = load_mission("two-room").xml_text
    generated_xml = re.sub("<FlatWorldGenerator[^>]*>", "<DefaultWorldGenerator/>", xml)
    (tmp_path / "wild.xml").write_text(generated_xml)
    shutil.copy(ROOT / "missions" / "two-room.toml", tmp_path / "wild.toml")
    run = read_run(make_run(tmp_path / "run", [make_episode_record(100)], mission=tmp_path / "wild.xml"))
    (figure,) = plot_trajectories(*build_comparisons([run]))
    last_axes = figure.drawing.axes[-1]
    assert not last_axes.images and last_axes.get_ylim()[0] >= 4.5 and last_axes.get_ylim()[1] <= 0.5


def test_user_text_is_escaped(report):
    page = lxml.html.fromstring((report / "report.html").read_bytes())
    assert not page.xpath("//script | //b | //i")
    assert page.findtext(".//h1") == "<i>Title</i>" and LABEL in page.text_content()
    for path in report.glob("*.csv"):
        assert {row["group"] for row in read_csv_rows(path)} <= {"'" + LABEL, "dqn"}
    assert {row["mean"] for row in read_csv_rows(report / "reward.csv") if row["group"] == "dqn"} == {"-1"}


def test_a_real_hierarchys_attempts_account_for_its_ticks(tmp_path):
    settings = resolve_settings({"preset": "pixels", "ticks": 2000, "learning": {"warmup": 10**6}})
    summary = train("two-room", settings, out=tmp_path, backend="grid")
    series = read_run(tmp_path).history.series
    action_count = sum(sum(series["actions", name].values) for name in ("axe", "log", "goal"))
    assert action_count == series["success", ""].ticks[-1] > 0
    assert series["accuracy", ""].values and series["labels", ""].values[-1] == summary["expert_labels"]


def test_missions_get_a_section_each_even_before_an_episode_has_ended(tmp_path):
    for mission in ("two-room", "four-rooms"):
        make_run(tmp_path / "runs" / mission, mission=mission)
    main(["report", str(tmp_path / "runs"), "--out", str(tmp_path / "out")])
    page = lxml.html.parse(tmp_path / "out" / "report.html")
    assert page.xpath("//h2/text()") == ["four-rooms (grid)", "two-room (sim)"]
    assert [row["state"] for row in read_csv_rows(tmp_path / "out" / "2-two-room-sim-runs.csv")] == [
        "unfinished"
    ]


def test_a_run_counts_once_however_it_is_reached(tmp_path):
    run = make_run(tmp_path / "deep" / "er" / "run")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    assert find_runs([run, tmp_path, tmp_path / "deep" / "loop"]) == [run]


def test_an_evaluation_is_dropped_after_further_training(tmp_path):
    write_evaluation(make_run(tmp_path, [make_episode_record(300)]), 200, 1.0)
    assert read_run(tmp_path).evaluation is None


def test_records_saved_on_windows_read_the_same(tmp_path):
    before = read_run(
        make_run(tmp_path, [make_episode_record(100), make_episode_record(200, succeeded=True)])
    ).history.series
    text = (tmp_path / METRICS).read_bytes()
    (tmp_path / METRICS).write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"))
    assert read_run(tmp_path).history.series == before


@pytest.mark.parametrize(
    ("directory", "line", "message"),
    [
        ("missing", "", "is not a directory"),
        ("run/policies", "", "there is no run"),
        ("run", '{"type": "episode"}\n', "damaged"),
    ],
)
def test_bad_input_is_named(tmp_path, capsys, directory, line, message):
    with (make_run(tmp_path / "run", [make_episode_record(100)]) / METRICS).open("a") as file:
        file.write(line)
    with pytest.raises(SystemExit) as exit_info:
        main(["report", str(tmp_path / directory)])
    assert exit_info.value.code == 2 and message in capsys.readouterr().err


@pytest.mark.parametrize("name", [METRICS, "summary.json", "run.json"])
def test_a_damaged_run_does_not_block_the_others(tmp_path, name):
    for run_name in ("intact", "damaged"):
        make_run(tmp_path / run_name, [make_episode_record(100)])
    (tmp_path / "damaged" / name).write_text('{"type": "episode"}\n')
    main(["report", str(tmp_path)])
    assert (tmp_path / "report" / "runs.csv").read_text().count("intact") == 1
    assert "Omitted from this report" in (tmp_path / "report" / "report.html").read_text()


def test_a_line_that_is_not_json_is_skipped(tmp_path, warnings):
    run = make_run(tmp_path / "run", [make_episode_record(100), make_episode_record(200)])
    first, second = (run / METRICS).read_text().splitlines(keepends=True)
    (run / METRICS).write_text(first + first[:-20] + first + second)
    assert [record["ticks"] for record in read_metrics(run)] == [100, 200] and len(warnings) == 1
