"""Fusion: one ranker over (post, landmark) pairs, fed by every kind of evidence. Start at model.py."""

from geocnn.models.fusion.model import Fusion

MODEL = Fusion
