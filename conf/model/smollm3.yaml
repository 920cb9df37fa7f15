# It is trained for tools, and its chat template leaves out earlier calls, which a run repairs.
preset: smollm3
name: HuggingFaceTB/SmolLM3-3B
pin: HuggingFaceTB/SmolLM3-3B@fcdab600285a1a9288ed2b08a38e2499bb9cca79
revision: null
dtype: auto
quantization: null
lora: null
max_model_len: 8192
thinking: false
tool_parser: auto
reasoning_parser: auto
chat_template: null
tool_prompt: null
language_model_only: false
