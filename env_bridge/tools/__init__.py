"""The commands that inspect and play missions."""
