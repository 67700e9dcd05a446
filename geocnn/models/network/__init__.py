"""Cao et al.'s social network and its meta-paths, which VIT and fusion both read."""
