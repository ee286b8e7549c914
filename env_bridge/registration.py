"""Registers the Gymnasium ids without importing Gymnasium, which would slow the start of every command."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

KWARGS_BY_ENV_ID = {
    "Cairn/Mission-v0": {},
    "Cairn/TwoRoom-v0": {"mission": "two-room"},
    "Cairn/TwoRoomRandom-v0": {"mission": "two-room-random"},
    "Cairn/Vault-v0": {"mission": "vault"},
}


def register_with_gymnasium() -> None:
    """Register now, or when Gymnasium is imported: `gymnasium.make` does not import this package again."""
    if "gymnasium" in sys.modules:
        _register_envs()
    else:
        sys.meta_path.insert(0, _PostImportHook())


def _register_envs() -> None:
    from gymnasium.envs.registration import register

    for env_id, kwargs in KWARGS_BY_ENV_ID.items():
        register(
            env_id,
            entry_point="env_bridge.gym_env:MissionEnv",
            vector_entry_point="env_bridge.gym_env:MissionVectorEnv",
            kwargs=dict(kwargs),
        )


class _PostImportHook:
    """A meta path finder that delegates to the others, and registers the ids after Gymnasium has loaded."""

    _is_delegating = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "gymnasium" or self._is_delegating:
            return None
        self._is_delegating = True
        try:
            spec = find_spec(name)
        finally:
            self._is_delegating = False
        if spec and spec.loader:
            exec_module = spec.loader.exec_module

            def exec_and_register(module: ModuleType) -> None:
                exec_module(module)
                if module.__name__ == name:
                    _register_envs()

            spec.loader.exec_module = exec_and_register  # type: ignore[method-assign]
        return spec
