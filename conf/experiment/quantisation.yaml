# @package _global_
# What quantising a model costs in tool use: experiment=quantisation model.name=FILE.gguf
# `make quantisation` makes the files and runs this on each.
defaults:
  - override /task: [scenarios, bfcl, cases, coherence, analysis, repair, routing]
  - override /engine: llamacpp

experiment: quantisation
tool_mode: auto
shots: 0 # worked examples hide the damage that quantising does
model:
  max_model_len: 8192
audit:
  enabled: false
task:
  scenarios:
    num_examples: 156 # each family in each domain
  bfcl:
    num_examples: 300
    task_families: non_live # the live prompts are twice as long, which tells on a CPU
  cases:
    num_examples: null
