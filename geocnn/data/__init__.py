"""Files to canonical tables: reading, labelling, splitting and writing."""
