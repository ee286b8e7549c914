"""`cairn play`: keyboard control of a mission, with the agent's action space."""
