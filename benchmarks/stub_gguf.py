"""Write a GGUF file whose weights spell out one fixed reply after any prompt. It is a script, and not a model.

The reply is cut into pieces, and each piece becomes a token. The file's one layer does nothing, so the next token
depends only on the last one: any ordinary token leads to the first piece, and each piece leads to the next.
"""

import re
import sys
from pathlib import Path

import numpy as np

from benchmarks.llama_server import SOURCE

# What a converter marks as special, which a server leaves out of a reply unless its parser asks for it.
SPECIAL = re.compile(r"(<[|\uff5c][^<>\s]+>|<\w+\|>|\[[A-Z_]{3,30}\])")

_WIDTH = 64
_STRONG = 9  # the weight that makes a token the clear choice
_SHORTEST_PIECE = 3  # a shorter one might also end a prompt
_SPACE = "\u2581"  # as a SentencePiece vocabulary writes it

# GGUF's types of token.
_NORMAL = 1
_UNKNOWN = 2
_CONTROL = 3
_BYTE = 6

_ORDINARY_TOKENS = {"<unk>": _UNKNOWN, "<s>": _CONTROL, "</s>": _CONTROL}
_ORDINARY_TOKENS |= {f"<0x{byte:02X}>": _BYTE for byte in range(256)}
_END_OF_REPLY = list(_ORDINARY_TOKENS).index("</s>")


def _pieces(reply: str) -> list[str]:
    """Cut a reply at its special tokens. No piece may come twice, since a token can lead to only one other."""
    first_part, *other_parts = filter(None, SPECIAL.split(reply))
    pieces = [first_part]
    for part in other_parts:
        is_unique_special = SPECIAL.fullmatch(part) and reply.count(part) == 1
        follows_special = SPECIAL.fullmatch(pieces[-1])
        if len(pieces[-1]) >= _SHORTEST_PIECE and (is_unique_special or follows_special):
            pieces.append(part)
        else:
            pieces[-1] += part
    if len(pieces[-1]) < _SHORTEST_PIECE:
        pieces[-2:] = ["".join(pieces[-2:])]
    return pieces


def _vocabulary(pieces: list[str]) -> dict[str, int]:
    """Return the type of each token. The pieces come last."""
    tokens = dict(_ORDINARY_TOKENS)
    for piece in pieces:
        tokens[piece.replace(" ", _SPACE)] = _CONTROL if SPECIAL.fullmatch(piece) else _NORMAL
    return tokens


def _tensors(token_count: int, piece_count: int) -> dict[str, np.ndarray]:
    """Return the weights. A token's embedding points along axis n once n pieces have been written."""
    embedding = np.zeros((token_count, _WIDTH), np.float32)
    output = np.zeros((token_count, _WIDTH), np.float32)
    first_piece = len(_ORDINARY_TOKENS)
    embedding[:first_piece, 0] = 1
    for pieces_before in range(piece_count):
        token = first_piece + pieces_before
        output[token, pieces_before] = _STRONG
        embedding[token, pieces_before + 1] = _STRONG
    output[_END_OF_REPLY, piece_count] = _STRONG
    output[_END_OF_REPLY] += 0.1  # where a grammar forbids the next piece, it stops if it may

    tensors = {"token_embd": embedding, "output": output}
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        tensors[name] = np.ones(_WIDTH, np.float32)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}"] = np.zeros((_WIDTH, _WIDTH), np.float32)
    return tensors


def write_stub(path: Path, template: str, reply: str) -> None:
    """Write a GGUF file that has this chat template, and always gives this reply."""
    sys.path.append(str(SOURCE / "gguf-py"))
    import gguf

    pieces = _pieces(reply)
    tokens = _vocabulary(pieces)
    sizes = {
        "context_length": 16384,
        "embedding_length": _WIDTH,
        "feed_forward_length": _WIDTH,
        "block_count": 1,
        "attention.head_count": 1,
        "attention.head_count_kv": 1,
    }
    writer = gguf.GGUFWriter(path, "llama")
    for name, size in sizes.items():
        writer.add_uint32(f"llama.{name}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_chat_template(template)
    for name, tensor in _tensors(len(tokens), len(pieces)).items():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
