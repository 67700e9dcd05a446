"""A trained run: what it holds, and its folder on disk."""
