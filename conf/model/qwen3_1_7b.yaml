# Allows engine.batch_invariant=true, which makes vLLM's output repeatable.
preset: qwen3_1_7b
name: Qwen/Qwen3-1.7B
pin: null
revision: null
dtype: auto
quantization: null
lora: null
max_model_len: 16384
thinking: false
tool_parser: hermes
reasoning_parser: qwen3
chat_template: null
tool_prompt: null
language_model_only: false
