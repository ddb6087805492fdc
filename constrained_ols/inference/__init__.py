"""Labelled estimates, tests, predictions, influence and the bootstrap."""
