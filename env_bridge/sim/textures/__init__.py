"""Procedural textures of blocks and items."""
