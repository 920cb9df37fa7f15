"""Asking a model: the client, the journal, the preflight and the runner."""
