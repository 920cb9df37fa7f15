name: vllm
command: null # null means [vllm, serve]; the model is the next argument
extra_args: []
startup_timeout_s: 1800
gpu_memory_utilization: null # the share of each GPU's memory; null means vLLM's default, which is most of it
tensor_parallel_size: 1
data_parallel_size: 1
data_parallel_backend: null # mp or ray
batch_invariant: false
