"""The source files that key the simulator's numba cache. Editing any other file causes no recompile."""

import inspect
from pathlib import Path
from typing import Any

from env_bridge.utils import jit
from env_bridge.utils.jit import compile_inner

__all__ = ["compile_entry_point", "compile_inner"]

_DIRECTORY = Path(__file__).parent


def compile_entry_point(function: Any) -> Any:
    """Every entry point can call the kernel, and those in render/ can also call the renderer."""
    directory = Path(inspect.getfile(function)).parent
    # Compiled code contains the constants of state.py and of the backend protocol.
    sources = [_DIRECTORY / "state.py", _DIRECTORY.parent / "backend.py", *_DIRECTORY.glob("kernel/*.py")]
    if directory == _DIRECTORY / "render":
        sources += directory.glob("*.py")
    return jit.compile_entry_point(function, sources, allocates=directory != _DIRECTORY / "kernel")
