routing:
  _target_: toolgauge.tasks.routing.TASK
  num_examples: 4 # conversations; null takes both matrices in full, which is 50
  task_families: null # standard, typo, or null for both
  max_tool_turns: 3
  max_tokens: 128
  router: final # or exact, fuzzy
  safe_read: true
