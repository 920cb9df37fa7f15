repair:
  _target_: toolgauge.tasks.repair.TASK
  num_examples: 11 # with `calls`, null takes each case once
  task_families: [default, hard] # add already_valid for calls that need no repair
  max_tokens: null
  schema_form: openai # or anthropic
  corruptions: 1
  calls: null # a JSON Lines file of your own request, tool and call
