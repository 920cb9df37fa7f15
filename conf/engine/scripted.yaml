# A baseline agent in place of a model.
name: scripted
agent: oracle
