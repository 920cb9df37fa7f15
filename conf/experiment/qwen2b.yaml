# @package _global_
# The full study, for one GPU.
defaults:
  - override /task: [scenarios, coherence, analysis, repair, routing, cases, bfcl]
  - override /model: qwen3_5_2b
  - override /engine: vllm

experiment: qwen2b
seed: [1, 2, 3]
tool_mode: [none, auto, required, prompted]
shots: 0
task:
  scenarios:
    num_examples: 624 # each family in each domain, four times
  coherence:
    num_examples: 128
    stale_in_history: true
  analysis:
    num_examples: 128
    task_families: [base, tool_routing]
    min_rows: 8
    max_rows: 12
  repair:
    num_examples: 128
  routing:
    num_examples: 128
  cases:
    num_examples: null
  bfcl:
    task_families: [all, multi_turn_base]
    every_seed: false
