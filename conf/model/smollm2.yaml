# @package _global_
# It is not trained for tools, so it gets our chat template and two worked examples.
shots: 2
model:
  preset: smollm2
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  pin: HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac
  revision: null
  dtype: auto
  quantization: null
  lora: null
  max_model_len: 4096
  max_tokens: 320 # like the pin, this holds only for the model named here
  thinking: false
  tool_parser: hermes
  reasoning_parser: null
  chat_template: hermes
  tool_prompt: null
  language_model_only: false
