"""The `transformers` command, with two changes that make its server several times as fast on a CPU.

Both compute what transformers does, but for rounding. This file is run as a program by the engine's Python,
which need not have toolgauge, so it imports none of it.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward


def attend_within_requests(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """Compute attention for each request of a batch on its own.

    The server lays a batch's requests end to end, scores every token against all of them, and masks what belongs
    to another request. That costs the square of the batch's size.
    """
    if attention_mask is None or "cu_seq_lens_q" not in options:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)[0], None
    query_spans = pairwise(options["cu_seq_lens_q"].tolist())
    key_spans = pairwise(options["cu_seq_lens_k"].tolist())
    outputs = []
    for query_span, key_span in zip(query_spans, key_spans, strict=True):
        queries = slice(*query_span)
        keys = slice(*key_span)
        own = (query[:, :, queries], key[:, :, keys], value[:, :, keys], attention_mask[:, :, queries, keys])
        output, _ = sdpa_attention_forward(module, *own, **options)
        outputs.append(output)
    return torch.cat(outputs, dim=1), None


def linear_with_onednn(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """Multiply with oneDNN. PyTorch's default for float32, MKL, takes up to three times as long on AMD's CPUs."""
    if inputs.dtype != torch.float32 or inputs.numel() == 0:
        return nn.functional.linear(inputs, layer.weight, layer.bias)
    return nn.functional.linear(inputs.contiguous().to_mkldnn(), layer.weight, layer.bias).to_dense()


def speed_up() -> None:
    """Make transformers use the two functions above."""
    AttentionInterface.register("sdpa", attend_within_requests)
    if torch.backends.mkldnn.is_available():
        nn.Linear.forward = linear_with_onednn


# The server runs the model in a second process, which imports this file as __mp_main__.
if __name__ in ("__main__", "__mp_main__"):
    speed_up()
if __name__ == "__main__":
    from transformers.cli.transformers import main

    main()
