from pathlib import Path
from typing import Annotated, Literal

import pytest

from env_bridge.utils.arguments import Flag, FlagGroup, parse_arguments
from env_bridge.utils.errors import InputError

GROUP = FlagGroup("tuning", [Flag("learning.n_step", int, "Steps."), Flag("network.shared", bool, "")], dict)


def command(
    settings: Annotated[dict, GROUP],
    action: Literal["list", "use"],
    target: Path | None = None,
    /,
    hosts: tuple[str, ...] = (),
    batch_size: int = 32,
    realtime: bool | None = None,
):
    """Summary line.

    Args:
        batch_size: Uses 100% of
            the continuation line.
    """


DEFAULTS = {"settings": {}, "action": "use", "target": None, "hosts": (), "batch_size": 32, "realtime": None}


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("use", {}),
        ("use --batch_size=-1 my_run", {"batch_size": -1, "target": Path("my_run")}),
        ("--realtime use --hosts a_1 b", {"realtime": True, "hosts": ("a_1", "b")}),
        ("use --realtime --no-realtime", {"realtime": False}),
        ("use --hosts=a_b", {"hosts": ("a_b",)}),
        ("use -- --odd_name", {"target": Path("--odd_name")}),
        ("use --learning.n_step 5", {"settings": {"learning.n_step": 5}}),
        ("use --no-network.shared", {"settings": {"network.shared": False}}),
        ("use --network.no-shared", {"settings": {"network.shared": False}}),
    ],
)
def test_arguments_are_parsed_by_annotation(args, expected):
    assert parse_arguments(command, args.split(), "prog").arguments == DEFAULTS | expected


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "required: list"),
        ("drop", "invalid choice: 'drop'"),
        ("use a b", "unrecognized arguments: b"),
        ("use --batch-size many", "--batch-size: invalid int value: 'many'"),
        ("use --batch 3", "unknown option --batch; did you mean --batch-size"),
        ("use --n_step 3", "did you mean --learning.n-step"),
    ],
)
def test_invalid_arguments_raise_input_error(args, message):
    with pytest.raises(InputError, match=message):
        parse_arguments(command, args.split(), "prog")


def test_help_comes_from_the_docstring(capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments(command, ["--help"], "prog")
    output = " ".join(capsys.readouterr().out.split())
    assert "prog list|use [TARGET] [options] Summary line." in output
    assert "Uses 100% of the continuation line. (default: 32)" in output and "tuning:" in output
