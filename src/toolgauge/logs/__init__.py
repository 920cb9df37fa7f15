"""An app's logs: recording them, reading them, and turning them into cases."""
