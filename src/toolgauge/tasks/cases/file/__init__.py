"""Read a case file into `Case` records. Every error in it is reported with its line."""
