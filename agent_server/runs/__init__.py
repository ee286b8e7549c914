"""Run storage: the run directory, policy versions and checkpoints."""
