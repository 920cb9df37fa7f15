# @package _global_
# llama.cpp's server, for a GGUF file: engine=llamacpp model.name=FILE.gguf
defaults:
  - override /model: custom

engine:
  name: llamacpp
  command: null # null means llama-server, from the PATH
  extra_args: []
  startup_timeout_s: 1800
