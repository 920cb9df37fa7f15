scenarios:
  _target_: toolgauge.tasks.scenarios.TASK
  num_examples: 390 # the families take turns
  task_families: null # null means all thirteen
  max_tokens: null
  split: test # train has other domains and other wordings
  depth: [1, 2, 4] # lookups before the change, in the family chain
  tool_count: [10, 20] # tools on offer
  history_turns: [1, 4, 12] # since the value was first given, in the family revise
