"""The functions of the public Python API, which `toolgauge` itself exports."""
