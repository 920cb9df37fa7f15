name: vllm
command: null # null means [vllm, serve]; the model is the next argument
extra_args: []
startup_timeout_s: 1800
tensor_parallel_size: 1
data_parallel_size: 1
data_parallel_backend: null # mp or ray
batch_invariant: false
