# The defaults, which have enough examples for the gate. `dvc repro` reads params.yaml, not this folder:
# `dvc exp run` composes the one into the other.
defaults:
  - _self_
  - task: [scenarios, coherence, analysis, repair, routing, cases]
  - model: granite
  - engine: auto
  - experiment: null

seed: 1
num_examples: null # a number here sizes every task that the command line gives no size of its own
tool_mode: [none, auto]
shots: 0 # worked examples can hide real damage, so use them only for a model that needs them
repeats: 1
baselines: true
out: null # for `toolgauge run`, where null means a new folder under runs/

sampling:
  temperature: 0.0
  top_p: 1.0
  max_tokens: null # null means the preset's limit for its own model, or else 4096
  seed: 0
  extra_body: null # fields to add to each request, such as {top_k: 20}
  omit: [] # fields to leave out, for a server that refuses them

rollout:
  concurrency: null # null means what the server can run at once, or 32 if that is not known
  timeout_s: 600
  max_retries: 4
  max_error_rate: 0.0
  preflight: true
  stream: false
  cache_dir: null # null means $TOOLGAUGE_CACHE_DIR, or else ~/.cache/toolgauge

# The router's static audit, which runs no model.
audit:
  enabled: true
  prompts: null # null means the model-written set that ships with toolgauge
  catalog: null
  protocol: trigger
  min_exact: 0.95
  max_wrong_family: 0.01
