"""Types and helpers that every layer shares. Never imports torch."""
