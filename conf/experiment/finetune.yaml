# @package _global_
# What a fine-tune on scenarios gains and breaks: experiment=finetune model.name=FILE.gguf
# The study trains on the training split. This runs the test split, and two tasks that the training never saw.
defaults:
  - override /task: [scenarios, bfcl, cases]
  - override /engine: llamacpp

experiment: finetune
tool_mode: auto
shots: 0
model:
  max_model_len: 8192
audit:
  enabled: false
task:
  scenarios:
    num_examples: 156 # each family in each domain
  bfcl:
    num_examples: 300
    task_families: non_live
  cases:
    num_examples: null
