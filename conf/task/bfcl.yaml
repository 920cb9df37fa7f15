bfcl:
  _target_: toolgauge.tasks.bfcl.TASK
  num_examples: null # null takes every case; fewer is a seeded sample in which the categories take turns
  task_families: all # the single-turn ones; or live, non_live, multi_turn, or a list of BFCL's categories, such as [simple_python, irrelevance]
  max_tokens: null
  history: own # or key, which starts each turn of a multi-turn case from the expected calls, and so suits a small model
  every_seed: true # false asks each case once, whatever the number of seeds
  source: null # the bfcl-eval wheel or a folder of it, whose code the multi-turn cases run; null fetches the wheel with pip
