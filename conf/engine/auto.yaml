# vLLM where there is an NVIDIA GPU, and the embedded engine elsewhere.
name: auto
extra_args: []
startup_timeout_s: 1800
