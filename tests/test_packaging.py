"""The quick half of benchmarks/installs.py."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from env_bridge.utils.errors import InputError
from env_bridge.utils.extras import NEWEST_PYTHON, format_install_command, require_extra_imports

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(tmp_path):
    pytest.importorskip("setuptools", "77")
    ignored_files = shutil.ignore_patterns("__pycache__", ".*")
    for directory in ("missions", "env_bridge", "agent_server"):
        shutil.copytree(ROOT / directory, tmp_path / directory, ignore=ignored_files)
    sources = (path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file())
    expected = {re.sub("^missions/", "env_bridge/mission/built_in/", source) for source in sources}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize(
    ("origin", "argument"),
    [
        ({"url": "file:///my%20code", "dir_info": {"editable": True}}, '-e "/my code[play]"'),
        ({"url": "file:///cairn.whl", "archive_info": {}}, '"cairn-rl[play] @ file:///cairn.whl"'),
        (
            {"url": "https://example.org/cairn", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            '"cairn-rl[play] @ git+https://example.org/cairn@abc"',
        ),
        (
            {"url": "file:///cairn", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            '"cairn-rl[play] @ git+file://localhost/cairn@abc"',
        ),
        (None, '".[play]"'),
    ],
)
def test_an_extra_is_installed_from_where_cairn_came(origin, argument, tmp_path, monkeypatch):
    metadata_directory = tmp_path / "cairn_rl-0.1.0.dist-info"
    metadata_directory.mkdir()
    if origin:
        (metadata_directory / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert format_install_command("play") == f"pip install {argument}"


def test_a_missing_extra_is_bad_input():
    with (
        pytest.raises(InputError, match=r"absent is not installed. Run: pip .*\[play]"),
        require_extra_imports("play"),
    ):
        __import__("absent")


def test_an_extra_with_no_build_for_this_python_says_so(monkeypatch):
    monkeypatch.setitem(NEWEST_PYTHON, "cluster", (3, 13))
    with (
        pytest.raises(InputError, match=r"no build for Python 3\.\d+; .* 3\.13"),
        require_extra_imports("cluster"),
    ):
        __import__("absent")


@pytest.mark.parametrize("module", ["missions.py", "missions/__init__.py", "missions/names.py"])
def test_a_users_own_missions_module_stays_theirs(tmp_path, module):
    (tmp_path / module).parent.mkdir(exist_ok=True)
    (tmp_path / module).write_text("OWNER = 'user'")
    name = module.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    code = f"import {name} as own, env_bridge; print(own.OWNER, env_bridge.load_mission('vault').name)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "user vault\n"
