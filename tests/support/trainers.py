"""Run in TRL's environment: two steps of each trainer, on a tiny random model with a checkpoint's tokenizer.

It writes the texts that the trainers were given to `trained.json`.
"""

import json
import sys
from pathlib import Path

from datasets import load_dataset
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained("tiny")
settings = {"max_steps": 2, "per_device_train_batch_size": 1, "max_length": None, "use_cpu": True, "bf16": False}
settings |= {"report_to": "none", "save_strategy": "no", "output_dir": "trainer"}


def trained(trainer_class, config, file):
    rows = load_dataset("parquet", data_files=file, split="train", cache_dir="datasets")
    trainer = trainer_class("tiny", args=config(**settings), train_dataset=rows, processing_class=tokenizer)
    result = trainer.train()
    assert result.global_step == 2
    assert result.training_loss > 0
    return trainer.train_dataset


chats = [tokenizer.decode(row["input_ids"]) for row in trained(SFTTrainer, SFTConfig, "chats.parquet")]
pairs = [
    [tokenizer.decode(row[f"{part}_ids"]) for part in ("prompt", "chosen", "rejected")]
    for row in trained(DPOTrainer, DPOConfig, "pairs.parquet")
]
Path("trained.json").write_text(json.dumps({"chats": chats, "pairs": pairs}))
