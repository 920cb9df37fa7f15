"""Judge a case that lists its expected steps: the calls to make, and the words to say."""
