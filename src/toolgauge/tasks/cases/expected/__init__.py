"""Judge a case that lists the calls and the words which it expects, step by step."""
