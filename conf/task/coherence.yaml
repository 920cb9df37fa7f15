coherence:
  _target_: toolgauge.tasks.coherence.TASK
  num_examples: 12
  task_families: null # null means all three
  max_tool_turns: 3
  max_tokens: null
  arithmetic: modular # or identity, to measure tool use without the sum
  stale_rate: 1.0
  stale_in_history: false # true puts the stale result of tool_conflict into the conversation beforehand
  decoy: true # false leaves out the record's other field, so that only the signal is hidden or given
  min_signal: 1
  max_signal: 96
  min_multiplier: 2
  max_multiplier: 9
  min_offset: 1
  max_offset: 20
