"""File formats. Each reader yields chunks of unparsed cells, named as the canonical columns."""
