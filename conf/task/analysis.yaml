analysis:
  _target_: toolgauge.tasks.analysis.TASK
  num_examples: 4
  task_families: base # add tool_routing for questions that the tool cannot answer
  max_tool_turns: 3
  max_tokens: null
  min_rows: 3
  max_rows: 4
  distractor_columns: false
