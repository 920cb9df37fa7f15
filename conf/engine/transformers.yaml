name: transformers
command: null # null means [transformers, serve]; the model is the next argument
extra_args: []
startup_timeout_s: 1800
