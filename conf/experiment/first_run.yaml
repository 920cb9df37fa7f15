# @package _global_
# The defaults, cut to what two cores do in four minutes.
experiment: first_run
model:
  max_tokens: 320
task:
  scenarios: {num_examples: 39, tool_count: 10}
  coherence: {num_examples: 6}
  analysis: {num_examples: 4}
  repair: {num_examples: 6}
  routing: {num_examples: 3}
