# Each stage depends on its own fingerprint, which covers the code, files and weights that it uses.
stages:
  resolve:
    cmd: toolgauge stage resolve
    always_changed: true
    outs:
      - data/fingerprints/generate.json: {cache: false}
      - data/fingerprints/rollout.json: {cache: false}
      - data/fingerprints/score.json: {cache: false}
      - data/fingerprints/baseline.json: {cache: false}
      - data/fingerprints/audit.json: {cache: false}
      - data/fingerprints/aggregate.json: {cache: false}

  generate:
    cmd: toolgauge stage generate
    deps: [data/fingerprints/generate.json]
    params: [seed, task]
    outs: [data/examples.parquet]

  rollout:
    cmd: toolgauge stage rollout
    deps: [data/fingerprints/rollout.json, data/examples.parquet]
    params: [task, tool_mode, shots, repeats, sampling, model, engine.name, rollout.max_error_rate]
    outs:
      - data/episodes.parquet
      - reports/run.json: {cache: false}

  score:
    cmd: toolgauge stage score
    deps: [data/fingerprints/score.json, data/examples.parquet, data/episodes.parquet]
    outs: [data/scores.parquet]

  baseline:
    cmd: toolgauge stage baseline
    deps: [data/fingerprints/baseline.json, data/examples.parquet]
    params: [task, tool_mode, baselines]
    outs:
      - reports/baselines.json: {cache: false}

  audit:
    cmd: toolgauge stage audit
    deps: [data/fingerprints/audit.json]
    params: [audit]
    outs:
      - reports/routing_audit.json: {cache: false}

  aggregate:
    cmd: toolgauge stage aggregate
    deps: [data/fingerprints/aggregate.json, data/scores.parquet]
    outs:
      - reports/metrics.parquet: {cache: false}
      - reports/outcomes.parquet: {cache: false}
    metrics:
      - reports/metrics.json: {cache: false}
