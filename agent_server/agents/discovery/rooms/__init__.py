"""The agents of the room worlds, whose state is the cell and the items held, as published."""
