"""Our two changes to `transformers serve` compute what it does."""

import pytest

pytestmark = pytest.mark.engines


def test_attention_within_requests_equals_masked_attention_over_the_whole_batch():
    import torch
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    from toolgauge.engines.faster_serve import attend_within_requests

    torch.manual_seed(0)
    layer = torch.nn.Module()
    layer.num_key_value_groups = 2
    # One request writes a token, one reads a part of its prompt, and one reads the whole of it.
    new_and_all_tokens = [(1, 9), (3, 7), (4, 4)]
    visible = torch.block_diag(*(torch.ones(new, total).tril(total - new) for new, total in new_and_all_tokens))
    mask = torch.where(visible == 1, 0.0, -torch.inf)[None, None]
    tensors = (torch.randn(1, 4, 8, 16), torch.randn(1, 2, 20, 16), torch.randn(1, 2, 20, 16), mask)
    bounds = {"cu_seq_lens_q": torch.tensor([0, 1, 4, 8]), "cu_seq_lens_k": torch.tensor([0, 9, 16, 20])}
    expected, _ = sdpa_attention_forward(layer, *tensors, is_causal=False)
    found, _ = attend_within_requests(layer, *tensors, is_causal=False, **bounds)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("tokens", [0, 1, 5])
@pytest.mark.parametrize("has_bias", [True, False])
def test_a_linear_layer_gives_the_same_values_on_onednn(dtype, tokens, has_bias):
    import torch

    from toolgauge.engines.faster_serve import linear_with_onednn

    torch.manual_seed(0)
    layer = torch.nn.Linear(16, 8, bias=has_bias, dtype=getattr(torch, dtype))
    inputs = torch.randn(1, 16, tokens, dtype=getattr(torch, dtype)).transpose(1, 2)
    with torch.no_grad():
        torch.testing.assert_close(linear_with_onednn(layer, inputs), layer(inputs))
