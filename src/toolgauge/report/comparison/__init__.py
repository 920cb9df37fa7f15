"""What is said of a comparison, or of a sweep."""
