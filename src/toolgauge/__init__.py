"""Deterministic tool-use evaluation for small language models."""
