units:
  _target_: units.TASK
  num_examples: 20
  max_rate: 12
