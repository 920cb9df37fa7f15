"""Holding conversations with a model, or with a scripted agent."""
