"""`cairn doctor`: checks the connection to a Minecraft client, and compares the game with the simulator."""
