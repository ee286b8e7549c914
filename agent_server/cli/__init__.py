"""The `cairn` command. Each subcommand is a module with a function `run`, imported on demand."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "train": "Train an agent on a mission",
    "resume": "Continue a run that was stopped",
    "eval": "Evaluate a policy, and record a video of a successful episode",
    "report": "Plot the learning curves of runs in one HTML page",
    "subgoals": "List the subgoals that an agent discovered, or write them as a mission",
    "sweep": "Train and evaluate many runs from one file, locally or on a Ray cluster",
    "export": "Write a policy as an ONNX graph",
    "serve": "Run the server alone, for bridges to connect to",
    "bridge": "Step a mission's environments for a running server",
    "status": "Show a running server's status",
    "policy": "List, push, pin or roll back a running server's policies",
    "dashboard": "Monitor a run in the browser, and label its subgoal queries",
    "keys": "Generate the keys that authenticate other machines or accounts",
    "check": "Validate a mission's files",
    "play": "Play a mission with the keyboard",
    "marlo": "Print the XML of a mission that comes with MarLO",
    "standin": "Run the simulator behind Malmo's protocol, instead of Minecraft",
    "doctor": "Check the installation and a Minecraft client",
}

USAGE = "\n".join(
    [
        "usage: cairn COMMAND [options]",
        "",
        "Trains hierarchical agents in Minecraft, or in a simulator of the same mission.",
        "",
        *(f"  {name:<11}{summary}" for name, summary in COMMANDS.items()),
        "",
        "Start with `cairn train two-room`. `cairn COMMAND --help` lists a command's options.",
    ]
)


def _skip_final_collection() -> None:
    """Collecting torch's objects at exit takes over a second. triton would report them as leaks on stderr."""
    gc.freeze()
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def main(args: Sequence[str] | None = None) -> None:
    name, *command_args = (sys.argv[1:] if args is None else args) or ["--help"]
    if name in ("-h", "--help"):
        print(USAGE)
        return
    if name == "--version":
        from importlib.metadata import version

        print(version("cairn-rl"))
        return

    from env_bridge.utils.command import map_errors_to_exit_codes, run_command
    from env_bridge.utils.errors import InputError

    if args is None:  # the process is this command, and not a program that calls it
        atexit.register(_skip_final_collection)
    with map_errors_to_exit_codes("cairn"):
        if name not in COMMANDS:
            import difflib

            suggestion = difflib.get_close_matches(name, COMMANDS, n=1, cutoff=0)[0]
            raise InputError(
                f"unknown command {name!r}; did you mean {suggestion}? `cairn --help` lists them"
            )
        run_command(import_module(f"{__name__}.{name}").run, command_args, f"cairn {name}")
