routing:
  _target_: toolgauge.tasks.routing.TASK
  num_examples: 4 # conversations; null takes the full set of 65
  task_families: null # standard, typo, single_item, or null for all
  max_tool_turns: 3
  max_tokens: null
  router: final # or exact, fuzzy
  safe_read: true
