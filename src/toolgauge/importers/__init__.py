"""Readers for the catalogs, calls and logs that users bring."""
