"""A few small requests before a run, which tell a misconfigured server from a weak model."""
