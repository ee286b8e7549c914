"""Replay that stores each frame once."""
