"""Choosing, identifying, starting and stopping the server behind the client."""
