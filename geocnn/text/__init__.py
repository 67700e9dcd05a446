"""Strings to tokens, n-grams and vectors."""
