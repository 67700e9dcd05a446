"""Fitting a model: the Lightning harness, calibration, and the steps of a whole run."""
