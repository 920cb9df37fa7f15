"""Read a case file into `Case` records. Every mistake in it is refused with its line."""
