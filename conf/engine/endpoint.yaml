# @package _global_
# A server that is already running.
defaults:
  - override /model: custom

engine:
  name: endpoint
  base_url: ???
  api_key_env: null # the name of the environment variable that holds the key
  as_deployed: false # true counts the faults of its template and parser against the score, where a run would stop
