"""The real models and engines of the tests, and stand-ins for the checkpoints that cannot be downloaded."""

import json
from pathlib import Path

from support.runs import ROOT
from toolgauge.config.compose import compose_config
from toolgauge.engines import checkpoint

# `make test-engines` puts llama.cpp's programs and its source here.
LLAMACPP = ROOT / ".llamacpp"
PUBLIC_TEMPLATES = LLAMACPP / "source/models/templates"


def download(preset):
    model = compose_config([f"model={preset}"]).model
    return checkpoint.find("model.name", model.name, model.wanted_revision, Path("cache")).download()


def stand_in(template, model_type, stop, special=(), folder="checkpoint"):
    """A family's real chat template and special tokens, on granite's vocabulary, with no weights."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(download("granite"))
    tokenizer.add_special_tokens({"eos_token": stop, "additional_special_tokens": list(special)})
    tokenizer.chat_template = (PUBLIC_TEMPLATES / f"{template}.jinja").read_text()
    tokenizer.save_pretrained(folder)
    Path(folder, "config.json").write_text(json.dumps({"model_type": model_type}))
    Path(folder, "model.safetensors").touch()
    return f"model.name={folder}"


def without_weights(preset, folder="checkpoint"):
    """A preset's own tokenizer and chat template."""
    from transformers import AutoConfig, AutoTokenizer

    model = compose_config([f"model={preset}"]).model
    for kind in (AutoConfig, AutoTokenizer):
        kind.from_pretrained(model.name, revision=model.wanted_revision).save_pretrained(folder)
    Path(folder, "model.safetensors").touch()
    return f"model.name={folder}"
