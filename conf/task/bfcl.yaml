bfcl:
  _target_: toolgauge.tasks.bfcl.TASK
  num_examples: null # null takes all 3,491 cases; fewer is a seeded sample in which the categories take turns
  task_families: all # or live, non_live, or a list of BFCL's categories, such as [simple_python, irrelevance]
  max_tokens: null
  source: null # the bfcl-eval wheel or a folder of its data; null fetches the wheel with pip
