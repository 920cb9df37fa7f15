"""Train a LoRA on the Parquet file of `toolgauge export`, and save the model with the LoRA merged into it."""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from datasets import Dataset, load_dataset
from peft import LoraConfig
from transformers import AutoTokenizer, PreTrainedTokenizerBase, set_seed
from trl import SFTConfig, SFTTrainer

SETTINGS = {".json", ".jinja", ".txt", ".model"}


def replies(chat: dict[str, Any], tokenizer: PreTrainedTokenizerBase) -> list[dict[str, list[int]]]:
    """One row for each reply of the assistant, in which only that reply is learnt.

    TRL's `assistant_only_loss` needs marks that many chat templates lack, granite's among them. A loss on the whole
    chat would teach the model to write the user's messages and the tools' results too.
    """
    messages, tools = chat["messages"], json.loads(chat["tools"]) or None
    rows = []
    for at in (at for at, message in enumerate(messages) if message["role"] == "assistant"):
        prompt, whole = (
            tokenizer.apply_chat_template(messages[:end], tools, add_generation_prompt=end == at, return_dict=False)
            for end in (at, at + 1)
        )
        if whole[: len(prompt)] != prompt:
            raise SystemExit(
                "This chat template rewrites the prompt once it has a reply, so the reply cannot be found."
            )
        rows.append({"input_ids": whole, "completion_mask": [int(n >= len(prompt)) for n in range(len(whole))]})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="a folder")
    parser.add_argument("chats")
    parser.add_argument("out")
    parser.add_argument("--learning-rate", type=float, default=3e-4)
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--rank", type=int, default=16)
    arguments = parser.parse_args()

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    set_seed(0)  # the LoRA's first weights are drawn before the trainer sets its own seed
    tokenizer = AutoTokenizer.from_pretrained(arguments.checkpoint)
    with tempfile.TemporaryDirectory() as scratch:
        chats = load_dataset("parquet", data_files=arguments.chats, split="train", cache_dir=scratch)
        trainer = SFTTrainer(
            arguments.checkpoint,
            train_dataset=Dataset.from_list([row for chat in chats for row in replies(chat, tokenizer)]),
            processing_class=tokenizer,
            peft_config=LoraConfig(r=arguments.rank, lora_alpha=2 * arguments.rank, target_modules="all-linear"),
            args=SFTConfig(
                scratch,
                learning_rate=arguments.learning_rate,
                num_train_epochs=arguments.epochs,
                per_device_train_batch_size=1,
                # Each step is one triple of coherence: four replies to prompts that differ in whether to call.
                # Shuffled, granite often learns only how often to call. Shuffle an export of several tasks.
                gradient_accumulation_steps=4,
                train_sampling_strategy="sequential",
                completion_only_loss=True,
                max_length=None,
                # bfloat16 is slow on a CPU that lacks it, and memory is cheaper than a second forward pass.
                model_init_kwargs={"dtype": "float32"},
                bf16=False,
                activation_checkpointing=False,
                logging_steps=5,
                save_strategy="no",
                report_to="none",
            ),
        )
        trainer.train()
    trainer.model.merge_and_unload().save_pretrained(arguments.out)
    # Only the weights may differ. transformers saves settings under its newest names, which converters can misread.
    for file in Path(arguments.checkpoint).iterdir():
        if file.suffix in SETTINGS and not file.name.endswith(".index.json"):
            shutil.copyfile(file, Path(arguments.out, file.name))


if __name__ == "__main__":
    main()
