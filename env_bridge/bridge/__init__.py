"""The loop that steps environments for a server, and its subprocess."""
