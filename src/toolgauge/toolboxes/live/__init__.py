"""A user's real tools: MCP servers and Python functions, started afresh on a copy of a workspace for each episode.

`servers` and `config` say what to start. A `Session` is one episode's copy of the workspace, with a `Connection` to
each server, and the `SessionPool` of a run owns them all. `confinement` keeps their writes to the copy.
`state` turns what the tools left into an `Outcome`.
"""
