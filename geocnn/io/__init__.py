"""Bytes to canonical tables, and back."""
