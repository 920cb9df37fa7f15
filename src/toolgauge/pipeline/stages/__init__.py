"""The stages, one module each: a function from files and config to files."""
