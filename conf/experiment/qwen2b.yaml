# @package _global_
# The full study, for one GPU.
defaults:
  - override /model: qwen3_5_2b
  - override /engine: vllm

experiment: qwen2b
seed: [1, 2, 3]
tool_mode: [none, auto, required, prompted]
shots: 0
sampling:
  max_tokens: 2048
rollout:
  concurrency: 128
task:
  coherence:
    num_examples: 128
    max_tokens: null
