# Any hub id, local folder or GGUF file: model=custom model.name=ID_OR_PATH
preset: custom
name: null # for an endpoint, null means the one model that it lists
pin: null
revision: null
dtype: auto
quantization: null
lora: null
max_model_len: null
thinking: false
tool_parser: auto # the one that reads the calls of its chat template
reasoning_parser: auto
chat_template: null
tool_prompt: null # a file with the wording for tool_mode=prompted
language_model_only: false
