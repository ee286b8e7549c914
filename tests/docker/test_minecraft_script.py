"""docker/minecraft.sh against a fake gradlew."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "docker" / "minecraft.sh"
TASKS = ["setupDecompWorkspace", "build", "runClient"]
FAKE_GRADLEW = """#!/bin/sh
echo "$*" >> gradle.log
case " $* " in *" --offline "* | *" $FAILING_TASK "*) exit 1 ;; esac
"""
FAKE_VNC_STARTUP = '#!/bin/sh\necho "$VNC_PW" > vnc_password\nexec "$@"\n'


def run_script(directory, **variables):
    for name, text in (("gradlew", FAKE_GRADLEW), ("vnc_startup.sh", FAKE_VNC_STARTUP)):
        (directory / name).write_text(text)
        (directory / name).chmod(0o755)
    environment = {"PATH": "/usr/bin:/bin", "STARTUPDIR": str(directory), "FAILING_TASK": "none"} | variables
    return subprocess.run(["bash", SCRIPT], cwd=directory, env=environment, capture_output=True, text=True)


def read_gradle_calls(directory):
    return (directory / "gradle.log").read_text().splitlines()


def test_each_task_runs_online_and_the_script_exits_with_the_game(tmp_path):
    result = run_script(tmp_path, MALMO_PORT="10007")
    assert read_gradle_calls(tmp_path) == [f"--no-daemon {task}" for task in TASKS]
    assert "I:portOverride=10007\n" in (tmp_path / "run/config/malmomodCLIENT.cfg").read_text()
    assert (result.returncode, result.stderr) == (1, "Minecraft has stopped.\n")


@pytest.mark.parametrize("task", TASKS)
def test_a_failed_task_is_named_and_is_the_last_one_run(tmp_path, task):
    result = run_script(tmp_path, FAILING_TASK=task)
    assert read_gradle_calls(tmp_path)[-1].endswith(task)
    assert result.returncode == 1 and f"Gradle task {task} failed" in result.stderr


def test_the_vnc_password_is_random_unless_the_user_sets_one(tmp_path):
    passwords = []
    for variables in ({}, {"VNC_PW": "vncpassword"}, {"VNC_PW": "custom"}):
        run_script(tmp_path, **variables)
        passwords.append((tmp_path / "vnc_password").read_text().strip())
    assert [len(password) for password in passwords[:2]] == [8, 8] and passwords[0] != passwords[1]
    assert passwords[2] == "custom"
