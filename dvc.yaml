# Each stage depends on its own fingerprint, which covers the code, files and weights that it uses.
# `persist` keeps DVC from deleting a stage's outputs before it runs, so a run that fails leaves the last results.
stages:
  resolve:
    cmd: toolgauge stage resolve
    always_changed: true
    outs:
      - data/fingerprints/generate.json: {cache: false, persist: true}
      - data/fingerprints/rollout.json: {cache: false, persist: true}
      - data/fingerprints/score.json: {cache: false, persist: true}
      - data/fingerprints/baseline.json: {cache: false, persist: true}
      - data/fingerprints/audit.json: {cache: false, persist: true}
      - data/fingerprints/aggregate.json: {cache: false, persist: true}
      - data/fingerprints/report.json: {cache: false, persist: true}

  generate:
    cmd: toolgauge stage generate
    deps: [data/fingerprints/generate.json]
    params: [seed, task]
    outs:
      - data/examples.parquet: {persist: true}

  rollout:
    cmd: toolgauge stage rollout
    deps: [data/fingerprints/rollout.json, data/examples.parquet]
    params: [task, tool_mode, shots, repeats, sampling, model, engine.name, rollout.max_error_rate]
    outs:
      - data/episodes.parquet: {persist: true}
      - reports/run.json: {cache: false, persist: true}
      - reports/timings.parquet: {cache: false, persist: true}

  score:
    cmd: toolgauge stage score
    deps: [data/fingerprints/score.json, data/examples.parquet, data/episodes.parquet]
    outs:
      - data/scores.parquet: {persist: true}

  baseline:
    cmd: toolgauge stage baseline
    deps: [data/fingerprints/baseline.json, data/examples.parquet]
    params: [task, tool_mode, baselines]
    outs:
      - reports/baselines.json: {cache: false, persist: true}

  audit:
    cmd: toolgauge stage audit
    deps: [data/fingerprints/audit.json]
    params: [audit]
    outs:
      - reports/routing_audit.json: {cache: false, persist: true}

  aggregate:
    cmd: toolgauge stage aggregate
    deps: [data/fingerprints/aggregate.json, data/scores.parquet]
    outs:
      - reports/metrics.parquet: {cache: false, persist: true}
      - reports/outcomes.parquet: {cache: false, persist: true}
      - reports/tool_effects.json: {cache: false, persist: true}
      - reports/breakdowns.json: {cache: false, persist: true}
      - reports/success.csv: {cache: false, persist: true}
    metrics:
      - reports/metrics.json: {cache: false, persist: true}

  report:
    cmd: toolgauge stage report
    deps:
      - data/fingerprints/report.json
      - data/examples.parquet
      - data/episodes.parquet
      - data/scores.parquet
      - reports/timings.parquet
      - reports/metrics.parquet
      - reports/outcomes.parquet
      - reports/tool_effects.json
      - reports/breakdowns.json
      - reports/baselines.json
      - reports/routing_audit.json
    outs:
      - reports/report.html: {persist: true}

  summary:
    cmd: toolgauge show .
    always_changed: true
    deps: [reports/report.html]

plots:
  - reports/success.csv:
      template: toolgauge_success
      x: success
      y: task_and_mode
      y_label: task and tool mode
      title: Success
