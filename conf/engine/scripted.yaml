# A script in place of a model: the oracle, or one of a task's shortcuts.
name: scripted
agent: oracle
