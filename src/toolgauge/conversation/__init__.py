"""The turn loop and the parsing of replies. Nothing here does I/O."""
