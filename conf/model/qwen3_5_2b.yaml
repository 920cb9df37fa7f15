# vLLM does not start this model with engine.batch_invariant.
preset: qwen3_5_2b
name: Qwen/Qwen3.5-2B
pin: null
revision: null
dtype: auto
quantization: null
lora: null
max_model_len: 16384
thinking: false
tool_parser: qwen3_coder
reasoning_parser: qwen3
chat_template: null
tool_prompt: null
language_model_only: true
