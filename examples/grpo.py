"""Train a model on the training split of `scenarios` with TRL's GRPOTrainer. It needs toolgauge, TRL and PEFT.

Each scenario has its own tools, which TRL's own tool loop cannot give it. So this rolls the episodes out itself, under
`tool_mode=prompted`, which needs no parser. The model generates one episode at a time: for real training, use vLLM.
"""

import argparse
import os
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

import toolgauge

ENVIRONMENT = toolgauge.load_environment("scenarios", split="train", seed=1000, num_examples=390, tool_mode="prompted")
EXAMPLES = {example.example_id: example for example in ENVIRONMENT.dataset}


def play(example_id: str, trainer: GRPOTrainer) -> dict[str, Any]:
    """Roll out one episode. Its `env_mask` marks the model's own tokens, which are the only ones that are trained."""
    example, tokenizer, model = EXAMPLES[example_id], trainer.processing_class, trainer.model
    transcript: list[dict[str, str]] = []
    tokens: list[int] = []
    mask: list[int] = []
    is_cut_off = False
    while not is_cut_off and (request := ENVIRONMENT.next_request(example, transcript)):
        prompt = tokenizer.apply_chat_template(request["messages"], add_generation_prompt=True, tokenize=False)
        if transcript:  # add only the message after the model's last reply, in a template that ends each with EOS
            prompt = tokenizer.eos_token.join(prompt.split(tokenizer.eos_token)[-2:])
        added = tokenizer.encode(prompt, add_special_tokens=False)
        tokens += added
        written = model.generate(
            torch.tensor([tokens], device=model.device), generation_config=trainer.generation_config
        )
        reply = written[0, len(tokens) :].tolist()
        tokens += reply
        mask += [0] * len(added) + [1] * len(reply)
        is_cut_off = reply[-1] != tokenizer.eos_token_id
        transcript.append({"role": "assistant", "content": tokenizer.decode(reply if is_cut_off else reply[:-1])})
    start = mask.index(1)
    reward = ENVIRONMENT.score(example, transcript, truncated=is_cut_off).reward
    return {"prompt_ids": tokens[:start], "completion_ids": tokens[start:], "env_mask": mask[start:], "reward": reward}


def roll_out(example_ids: list[str], trainer: GRPOTrainer) -> dict[str, Any]:
    episodes = [play(example_id, trainer) for example_id in example_ids]
    return {name: [episode[name] for episode in episodes] for name in episodes[0]} | {"logprobs": None}


def scenario_reward(reward: list[float], **_: Any) -> list[float]:
    """TRL hands each reward function the fields that `roll_out` added."""
    return reward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or a Hugging Face id")
    parser.add_argument("out")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--generations", type=int, default=8, help="of each example")
    parser.add_argument("--max-tokens", type=int, default=256, help="of each reply")
    arguments = parser.parse_args()

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    settings = GRPOConfig(
        arguments.out,
        max_steps=arguments.steps,
        num_generations=arguments.generations,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=arguments.generations,
        max_completion_length=arguments.max_tokens,
        use_cpu=not torch.cuda.is_available(),
        activation_checkpointing=False,
        logging_steps=1,
        report_to="none",
    )
    trainer = GRPOTrainer(
        arguments.model,
        reward_funcs=scenario_reward,
        rollout_func=roll_out,
        train_dataset=Dataset.from_dict({"prompt": list(EXAMPLES)}),  # `play` makes the real prompt from this id
        peft_config=LoraConfig(target_modules="all-linear"),
        args=settings,
    )
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
