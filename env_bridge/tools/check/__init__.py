"""The checks and images of `cairn check` that need the mission's handlers or its built world."""
