"""Compiles a mission into the blocks and tables that the kernel reads."""
