"""The records that stages exchange, and what a task is."""
