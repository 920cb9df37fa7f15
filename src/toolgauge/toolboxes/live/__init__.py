"""A user's real tools: MCP servers and Python functions, started afresh on a copy of a workspace for each episode."""
