# Any hub id or local folder: model=custom model.name=ID_OR_PATH
preset: custom
name: ???
revision: null
dtype: auto
quantization: null
lora: null
max_model_len: null
thinking: false
tool_parser: hermes
reasoning_parser: null
chat_template: null
language_model_only: false
