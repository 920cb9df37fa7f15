# @package _global_
# What a fine-tune on coherence gains and breaks: experiment=finetune model.name=FILE.gguf
# `make finetune` trains on seed 1000, and runs this before and after.
defaults:
  - override /task: [coherence, analysis, repair, routing, cases, bfcl]
  - override /engine: llamacpp

experiment: finetune
seed: [1, 2]
tool_mode: auto
shots: 0
model:
  max_model_len: 8192
audit:
  enabled: false
task:
  coherence:
    num_examples: 30
    arithmetic: identity
  analysis:
    num_examples: 12
  repair:
    num_examples: 12
  routing:
    num_examples: 6
  cases:
    num_examples: null
    every_seed: false
  bfcl:
    num_examples: 300
    task_families: non_live
    every_seed: false
