# @package _global_
# The four generated tasks on SmolLM3, without and with tools. It runs on a CPU, in hours:
# experiment=smollm3 model.name=FILE.gguf
defaults:
  - override /task: [coherence, analysis, repair, routing]
  - override /model: smollm3

experiment: smollm3
seed: 2
task:
  coherence:
    num_examples: 36
    stale_in_history: true
  analysis:
    num_examples: 36
    task_families: [base, tool_routing]
  repair:
    num_examples: 36
  routing:
    num_examples: 36
