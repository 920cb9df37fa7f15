"""Hashes that are the same on every machine and under every PYTHONHASHSEED."""

import hashlib
import random

import msgspec

_canonical = msgspec.json.Encoder(order="sorted").encode


def digest(*parts: object) -> str:
    return hashlib.sha256(_canonical(parts)).hexdigest()[:16]


def generator(*parts: object) -> random.Random:
    return random.Random(int(digest(*parts), 16))
