"""Tables to arrays."""
