cases:
  _target_: toolgauge.tasks.cases.TASK
  file: null # your case file; null means the small example that ships with toolgauge
  system: null # a text file, to try in place of the case file's system prompt
  tools: null # a catalog, to try in place of its tools
  tags: null # only the cases with one of these tags
  ids: null # only the cases with these ids
  num_examples: auto # every case of your file, or six of the example; null takes them all
  task_families: recorded # add reordered, crowded, renamed, typo or tool_removed
  max_tokens: null
  every_seed: true # false asks each case once, whatever the number of seeds
  distractors: null # for crowded: a catalog of tools to add
  tool_count: null # for crowded: how many tools in all; null adds every distractor
  worked: null # a case file for `shots`; null means ours
  live: false # true lets the case file start the programs that its `live` names, and run their tools
