"""Means, intervals and comparisons."""
