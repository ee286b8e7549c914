"""Numba compilation, with an on-disk cache."""

import contextlib
import inspect
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from numba import njit

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Wrappers and reference counts would double the compile time.
_INNER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "_nrt": False}

compile_inner: Callable[[Any], Any] = njit(**_INNER_OPTIONS)
"""Compile a function that only compiled code calls, and that allocates no array."""


def compile_entry_point(
    function: Any, sources: Iterable[Path] | None = None, *, allocates: bool = True
) -> Any:
    """Compile a function that Python calls. It may call into `sources`, by default its sibling files.

    `allocates=False` drops reference counting, which makes calls cheaper, but forbids creating arrays.
    """
    function_file = Path(inspect.getfile(function))
    # Numba invalidates its cache only for the function's own file, so the name includes a digest of all.
    files = sorted({function_file, *(function_file.parent.glob("*.py") if sources is None else sources)})
    digest = f"{zlib.crc32(b''.join(path.read_bytes() for path in files)):08x}"
    function.__qualname__ = f"{function.__name__}_{digest}"
    options: dict[str, Any] = _OPTIONS | {"nogil": True, "_nrt": allocates}
    compiled = njit(**options)(function)
    with contextlib.suppress(
        RuntimeError, OSError
    ):  # without a writable cache directory, each process compiles
        compiled.enable_caching()
        for cache_file in Path(compiled.stats.cache_path).glob(
            f"{function_file.stem}.{function.__name__}_*.nb[ci]"
        ):
            if digest not in cache_file.name:
                cache_file.unlink(missing_ok=True)
    return compiled
