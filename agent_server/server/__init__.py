"""The server that selects actions for bridges while it learns, and the functions that start it."""
