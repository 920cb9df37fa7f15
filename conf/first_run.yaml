# What DVC composes params.yaml from in toolgauge's own repository. A project from `toolgauge init` uses config.yaml.
defaults:
  - config
  - override experiment: first_run
