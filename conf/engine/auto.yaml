# llama.cpp for a GGUF file, vLLM where there is an NVIDIA GPU, and the embedded engine elsewhere.
name: auto
extra_args: []
startup_timeout_s: 1800
gpu_memory_utilization: null # for vLLM; null means its own default, which is most of the GPU
