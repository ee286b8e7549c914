"""`cairn bridge`."""

from env_bridge.__main__ import run

__all__ = ["run"]
