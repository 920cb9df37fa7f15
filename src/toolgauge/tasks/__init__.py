"""The built-in tasks, one package each, and the scoring helpers that they share."""
