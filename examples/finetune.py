"""Train a LoRA on the Parquet file of `toolgauge export`, and save checkpoints with the LoRA merged into the model."""

import argparse
import copy
import json
import math
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, load_dataset
from peft import LoraConfig
from torch.nn.functional import cross_entropy
from transformers import AutoTokenizer, PreTrainedTokenizerBase, TrainerCallback, set_seed
from trl import SFTConfig, SFTTrainer

NOT_LEARNT = -100  # the label that TRL gives a token of the prompt
SETTINGS = {".json", ".jinja", ".txt", ".model"}
EMPTY_THOUGHT = re.compile(r"\s*(<think>\s*)?(</think>\s*)?")


def reply_after(prompt: str, whole: str) -> str:
    """The text that follows the prompt in a chat that ends with the reply.

    A template that thinks may open a thought in the prompt, and leave it out once there is a reply.
    """
    if whole.startswith(prompt):
        return whole.removeprefix(prompt)
    before, opening, thought = prompt.rpartition("<think>")
    if not (opening and EMPTY_THOUGHT.fullmatch(thought) and whole.startswith(before)):
        raise SystemExit("This chat template rewrites the prompt once it has a reply, so the reply cannot be found.")
    closing = "" if "</think>" in thought else "\n</think>\n\n"
    return closing + whole.removeprefix(before)


def training_rows(chat: dict[str, Any], tokenizer: PreTrainedTokenizerBase) -> list[dict[str, list[int]]]:
    """Tokenise a chat so that only the assistant's replies are learnt, each after the prompt that a server would make.

    TRL's `assistant_only_loss` needs marks that many chat templates lack, granite's among them. A loss on the whole
    chat would teach the model to write the user's messages and the tools' results too.
    """
    messages = chat["messages"]
    options = {"tools": json.loads(chat["tools"]) or None, "tokenize": False, "enable_thinking": False}
    rows: list[dict[str, list[int]]] = []
    so_far = None
    for position, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        prompt = tokenizer.apply_chat_template(messages[:position], add_generation_prompt=True, **options)
        reply = reply_after(prompt, tokenizer.apply_chat_template(messages[: position + 1], **options))
        # Replies share a row, which saves computing their start again, unless the template rewrites earlier ones.
        if so_far is None or not prompt.startswith(so_far):
            rows.append({"input_ids": [], "completion_mask": []})
            so_far = ""
        for text, is_learnt in ((prompt.removeprefix(so_far), False), (reply, True)):
            tokens = tokenizer.encode(text, add_special_tokens=False)
            rows[-1]["input_ids"] += tokens
            rows[-1]["completion_mask"] += [int(is_learnt)] * len(tokens)
        so_far = prompt + reply
    return rows


class ReplyTrainer(SFTTrainer):
    """Computes logits only for the replies' tokens, which are about a tenth of a row.

    On a CPU, TRL computes them for the prompts' tokens too, and that takes as long as the rest of the model.
    """

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        next_tokens = inputs["labels"][:, 1:]
        positions = (next_tokens != NOT_LEARNT).any(dim=0).nonzero().flatten()
        output = model(
            input_ids=inputs["input_ids"],
            attention_mask=inputs["attention_mask"],
            logits_to_keep=positions,
            use_cache=False,
        )
        logits = output.logits.float().flatten(end_dim=1)
        targets = next_tokens[:, positions].flatten()
        return cross_entropy(logits, targets, ignore_index=NOT_LEARNT, reduction="sum") / num_items_in_batch


class SaveMerged(TrainerCallback):
    """Saves the model as `percent-N` in `out`, at each of those percents of the training."""

    def __init__(self, checkpoint: Path, out: Path, percents: list[int]) -> None:
        self._checkpoint = checkpoint
        self._out = out
        self._percents = percents

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        for percent in self._percents:
            if state.global_step == math.ceil(state.max_steps * percent / 100):
                self._save(model, self._out / f"percent-{percent}")

    def _save(self, model: Any, folder: Path) -> None:
        copy.deepcopy(model).merge_and_unload().to(torch.bfloat16).save_pretrained(folder)
        # Only the weights may differ. transformers saves settings under its newest names, which converters can misread.
        for file in self._checkpoint.iterdir():
            if file.suffix in SETTINGS and not file.name.endswith(".index.json"):
                shutil.copyfile(file, folder / file.name)


def has_fast_bfloat16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a folder")
    parser.add_argument("chats")
    parser.add_argument("out", type=Path)
    parser.add_argument("--percents", type=int, nargs="+", default=[100], help="when to save a checkpoint")
    parser.add_argument("--learning-rate", type=float, default=2e-4)
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--rank", type=int, default=16)
    arguments = parser.parse_args()

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    set_seed(0)  # the LoRA's first weights are drawn before the trainer sets its own seed
    tokenizer = AutoTokenizer.from_pretrained(arguments.checkpoint)
    with tempfile.TemporaryDirectory() as scratch:
        chats = load_dataset("parquet", data_files=arguments.chats, split="train", cache_dir=scratch)
        settings = SFTConfig(
            scratch,
            learning_rate=arguments.learning_rate,
            num_train_epochs=arguments.epochs,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=4,
            completion_only_loss=True,
            max_length=None,  # TRL's default would cut most rows
            model_init_kwargs={"dtype": "bfloat16" if has_fast_bfloat16() else "float32"},
            bf16=has_fast_bfloat16(),
            use_cpu=not torch.cuda.is_available(),
            activation_checkpointing=False,  # memory is cheaper than a second forward pass
            logging_steps=5,
            save_strategy="no",
            report_to="none",
        )
        ReplyTrainer(
            str(arguments.checkpoint),
            train_dataset=Dataset.from_list([row for chat in chats for row in training_rows(chat, tokenizer)]),
            processing_class=tokenizer,
            peft_config=LoraConfig(r=arguments.rank, lora_alpha=2 * arguments.rank, target_modules="all-linear"),
            args=settings,
            callbacks=[SaveMerged(arguments.checkpoint, arguments.out, arguments.percents)],
        ).train()


if __name__ == "__main__":
    main()
