"""Studies: DVC projects that make several models, evaluate each, and compare them."""
