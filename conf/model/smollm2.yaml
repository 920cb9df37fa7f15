# Its own chat template knows no tools, so it gets ours.
preset: smollm2
name: HuggingFaceTB/SmolLM2-135M-Instruct
revision: null
dtype: auto
quantization: null
lora: null
max_model_len: 4096
thinking: false
tool_parser: hermes
reasoning_parser: null
chat_template: hermes
language_model_only: false
