# Trained for tools, and small enough for a CPU.
preset: granite
name: ibm-granite/granite-4.0-350m
pin: ibm-granite/granite-4.0-350m@bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
revision: null
dtype: auto
quantization: null
lora: null
max_model_len: 8192
max_tokens: 1024 # like the pin, this holds only for the model named here
thinking: false
tool_parser: auto
reasoning_parser: auto
chat_template: null
tool_prompt: null
language_model_only: false
