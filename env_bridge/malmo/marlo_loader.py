"""Imports `marlo` with Cairn's client as its `MalmoPython`."""

import contextlib
import functools
import importlib
import io
import logging
import os
import sys
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from env_bridge.malmo import client
from env_bridge.utils.errors import InputError
from env_bridge.utils.extras import require_extra_imports

_import_lock = threading.Lock()


def import_marlo() -> ModuleType:
    with _import_lock:
        return _import_marlo_once()


@functools.cache
def _import_marlo_once() -> ModuleType:
    if os.environ.get("CROWDAI_IS_GRADING"):
        raise InputError("unset CROWDAI_IS_GRADING: with it, marlo waits indefinitely for a grading server")
    # On import, marlo adds a stdout handler to a root logger that has none, and gym prints a notice.
    null_handler = logging.NullHandler()
    logging.root.addHandler(null_handler)
    try:
        with (
            require_extra_imports("minecraft"),
            contextlib.redirect_stderr(io.StringIO()),
            _substitute_malmo(),
        ):
            marlo: Any = importlib.import_module("marlo")
    finally:
        logging.root.removeHandler(null_handler)
    # An application that imported marlo first has bound these names to the native library.
    marlo.MalmoPython = marlo.base_env_builder.MalmoPython = client
    logging.getLogger("marlo").setLevel(logging.CRITICAL)  # the backend reports errors, without tracebacks
    return marlo


@contextlib.contextmanager
def _substitute_malmo() -> Iterator[None]:
    """Redirect marlo's two imports of Malmo. Afterward, both names resolve to the user's modules again."""
    substitutes: dict[str, Any] = {
        "malmo.MalmoPython": None,
        "MalmoPython": client,
    }  # None raises ImportError
    originals = {name: sys.modules[name] for name in substitutes if name in sys.modules}
    sys.modules.update(substitutes)
    try:
        yield
    finally:
        for name in substitutes:
            del sys.modules[name]
        sys.modules.update(originals)
