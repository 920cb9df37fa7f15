seed: 1
num_examples: null
tool_mode:
- none
- auto
shots: 0
repeats: 1
baselines: true
out: null
sampling:
  temperature: 0.0
  top_p: 1.0
  max_tokens: null
  seed: 0
  extra_body: null
  omit: []
rollout:
  concurrency: null
  timeout_s: 600
  max_retries: 4
  max_error_rate: 0.0
  preflight: true
  stream: false
  cache_dir: null
audit:
  enabled: true
  prompts: null
  catalog: null
  protocol: trigger
  min_exact: 0.95
  max_wrong_family: 0.01
task:
  scenarios:
    _target_: toolgauge.tasks.scenarios.TASK
    num_examples: 39
    task_families: null
    max_tokens: null
    split: test
    depth:
    - 1
    - 2
    - 4
    tool_count: 10
    history_turns:
    - 1
    - 4
    - 12
  coherence:
    _target_: toolgauge.tasks.coherence.TASK
    num_examples: 6
    task_families: null
    max_tool_turns: 3
    max_tokens: null
    arithmetic: modular
    stale_rate: 1.0
    stale_in_history: false
    decoy: true
    min_signal: 1
    max_signal: 96
    min_multiplier: 2
    max_multiplier: 9
    min_offset: 1
    max_offset: 20
  analysis:
    _target_: toolgauge.tasks.analysis.TASK
    num_examples: 4
    task_families: base
    max_tool_turns: 3
    max_tokens: null
    min_rows: 3
    max_rows: 4
    distractor_columns: false
  repair:
    _target_: toolgauge.tasks.repair.TASK
    num_examples: 6
    task_families:
    - default
    - hard
    max_tokens: null
    schema_form: openai
    corruptions: 1
    calls: null
  routing:
    _target_: toolgauge.tasks.routing.TASK
    num_examples: 3
    task_families: null
    max_tool_turns: 3
    max_tokens: null
    router: final
    safe_read: true
  cases:
    _target_: toolgauge.tasks.cases.TASK
    file: null
    system: null
    tools: null
    tags: null
    ids: null
    num_examples: auto
    task_families: recorded
    max_tokens: null
    every_seed: true
    distractors: null
    tool_count: null
    worked: null
    live: false
model:
  preset: granite
  name: ibm-granite/granite-4.0-350m
  pin: ibm-granite/granite-4.0-350m@bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
  revision: null
  dtype: auto
  quantization: null
  lora: null
  max_model_len: 8192
  max_tokens: 320
  thinking: false
  tool_parser: auto
  reasoning_parser: auto
  chat_template: null
  tool_prompt: null
  language_model_only: false
engine:
  name: auto
  extra_args: []
  startup_timeout_s: 1800
  gpu_memory_utilization: null
experiment: first_run
