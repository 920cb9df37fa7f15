"""Text, JSON, YAML, schemas, hashes and locks. Nothing here knows of tasks or runs."""
