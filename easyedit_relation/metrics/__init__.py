"""Scores of a model on a set of cases."""
