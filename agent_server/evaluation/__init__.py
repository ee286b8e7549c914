"""Evaluating a stored policy: its score, and a video."""
