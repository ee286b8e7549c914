"""Support code that every layer may import."""
