"""Run folders: where their files lie, and how they are written and read."""
