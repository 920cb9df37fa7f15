"""The forms in which frameworks, providers and datasets save a conversation."""
