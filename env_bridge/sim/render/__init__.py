"""The compiled first-person renderer."""
