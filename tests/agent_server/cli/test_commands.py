"""What the commands print, and how they reject bad input."""

import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agent_server.cli import COMMANDS, main
from agent_server.runs.launch_config import read_config
from benchmarks.fleet import find_free_address
from env_bridge.ticks import Status
from tests.agent_server.server import tiny_agent
from tests.agent_server.server.harness import (
    TINY_FLAGS,
    read_episodes,
    resume_server,
    start_process,
    start_server,
    write_policy,
)
from tests.support import wait_until


@pytest.fixture
def run_cairn(capsys):
    def run_command_line(*args, code=0):
        try:
            main([str(word) for word in args])
        except SystemExit as exit:
            assert exit.code == code, capsys.readouterr().err
        else:
            assert code == 0
        output = capsys.readouterr()
        return output.err if code else output.out

    return run_command_line


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(run_cairn, command):
    assert command in run_cairn("--help")
    assert f"cairn {command}" in run_cairn(command, "--help")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("trian two-room", "did you mean train"),
        ("train two-rooms", "two-room"),
        ("train two-room --batch 3", "did you mean --learning.batch"),
        ("train two-room --ticks many", "ticks = 'many'"),
        ("train two-room --ticks 0", "ticks = 0"),
        ("train two-room --ticks true", "not true or false"),
        ("train two-room --learning.rate true", "not true or false"),
        ("train two-room --round-ticks 1e30", "round_ticks"),
        ("train two-room --meta.capacity 1000000000000 --out a/b", "meta.capacity"),
        ("train two-room --agent no-such-agent", "unknown agent"),
        ("train two-room --agent os:getcwd", "not an agent"),
        ("train two-room --expert nobody", "unknown expert"),
        ("train two-room --config nowhere.toml", "nowhere.toml"),
        ("train two-room --resume", "--resume needs --out"),
        ("train two-room --backend grid --minecraft 127.0.0.1:1", "--backend malmo"),
        ("serve two-room --no-learn", "needs --policy"),
        ("serve two-room --bind 5555", "tcp://HOST:PORT"),
        ("bridge two-room --envs 0", "--envs"),
        ("resume .", "not a run directory"),
        ("eval nowhere", "does not exist"),
        ("eval .", "holds no policy"),
        ("eval . --video win.avi", ".mp4"),
        ("eval . --episodes 0", "--episodes"),
        ("policy use newest", "a version number"),
        ("policy pin 3", "invalid choice: 'pin'"),
        ("status --conect tcp://127.0.0.1:1", "did you mean --connect"),
        ("standin --drop-frame 1", "did you mean --drop-frames"),
        ("export .", "required: --onnx"),
        ("report", "required: DIRECTORIES"),
        ("policy follow 3", "no argument"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_leaves_no_run(run_cairn, tmp_path, monkeypatch, args, message):
    monkeypatch.chdir(tmp_path)
    assert message in run_cairn(*args.split(), code=2)
    assert not any(tmp_path.iterdir())


def test_flags_override_the_config_which_overrides_the_preset(run_cairn, run, tmp_path):
    config = tmp_path / "mine.toml"
    config.write_bytes(b"\xef\xbb\xbfticks = 5\r\nseed = 3\r\n\r\n[learning]\r\nbatch = 7\r\nn_step = 2\r\n")
    flags = ["--config", config, "--ticks=9", "--learning.n_step", 5, "--no-network.shared"]
    assert run_cairn("train", "two-room", *TINY_FLAGS, *flags, "--out", run).startswith(
        "Not solved in 9 ticks"
    )
    stored = read_config(run / "config.toml")
    assert (stored["ticks"], stored["seed"], stored["network"]["shared"]) == (9, 3, False)
    assert (stored["learning"]["batch"], stored["learning"]["n_step"]) == (7, 5)


def test_resume_flag_keeps_the_stored_settings(run_cairn, run):
    flags = "--learning.rate", 0.0003, "--solved-after", 7, "--seed", 2
    run_cairn("train", "two-room", *TINY_FLAGS, "--out", run, "--ticks", 5, *flags)
    original_config = read_config(run / "config.toml")
    run_cairn("train", "two-room", "--out", run, "--resume", "--ticks", 9)
    assert read_config(run / "config.toml") == original_config | {"ticks": 9}
    with start_process(
        "serve", "two-room", "--out", run, "--resume", "--ticks", 12, "--bind", find_free_address()
    ):
        wait_until(lambda: read_config(run / "config.toml")["ticks"] == 12)
    assert read_config(run / "config.toml") == original_config | {"ticks": 12}


def test_status_and_policy_show_and_change_the_active_policy(run_cairn, server, tmp_path):
    connect = "--connect", server.address
    server.connect_bridge().play_episode(3)
    output = run_cairn("status", *connect)
    assert "axe 100%" in output and "1.00, 1.00" in output and "the learner" in output
    assert (
        run_cairn("policy", "push", *connect, write_policy(tmp_path / "other"))
        == "Live: version 2 (pushed)\n"
    )
    assert json.loads(run_cairn("status", *connect, "--json"))["live"] == {"mode": "pushed", "version": 2}
    assert run_cairn("policy", "use", 1, *connect) == "Live: version 1 (pinned)\n"
    assert json.loads(run_cairn("policy", "rollback", *connect, "--json"))["live"]["version"] == 2
    assert "live, pinned" in run_cairn("policy", "list", *connect).splitlines()[2]
    assert "no version 9" in run_cairn("policy", "use", 9, *connect, code=2)


def test_a_policy_names_its_agent_but_only_the_user_lets_it_be_imported(run_cairn, tmp_path):
    policy = write_policy(tmp_path / "still", action=0)
    assert "--agent" in run_cairn("eval", policy, code=2)
    report = json.loads(run_cairn("eval", policy, "--agent", tiny_agent.NAME, "--episodes", 1, "--json"))
    assert (report["episodes"], report["success_rate"], report["backend"]) == (1, 0, "grid")
    assert "has view" in run_cairn("eval", policy, "--agent", tiny_agent.NAME, "--backend", "sim", code=2)


def test_tensorboard_shows_what_the_records_hold_after_a_rewind(run):
    def play_episodes(server, *statuses):
        bridge = server.connect_bridge()
        for status in statuses:
            bridge.play_episode(5, status)
        server.stop()

    with start_server(run) as server:
        play_episodes(server, Status.SUCCESS, Status.ABORTED)
    earlier_checkpoint = (run / "checkpoint.safetensors").read_bytes()
    with resume_server(run) as server:
        play_episodes(server, Status.SUCCESS)
    (run / "checkpoint.safetensors").write_bytes(earlier_checkpoint)
    with resume_server(run) as server:
        play_episodes(server, Status.TIMEOUT)
    events = EventAccumulator(str(run)).Reload()
    recorded = [(record["ticks"], record["success"]) for record in read_episodes(run) if record["scored"]]
    for tag in ("episode/success", "greedy/success", "subgoal/axe"):
        assert [(event.step, event.value) for event in events.Scalars(tag)] == recorded == [(5, 1), (15, 0)]
    assert events.Scalars("learner/loss")
