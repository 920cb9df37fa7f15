"""Logs of an app: how they are recorded, read, and made into cases."""
