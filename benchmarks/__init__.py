"""Speed and memory. Run `make bench`, on an idle machine."""
