"""BFCL's multi-turn cases, whose calls run on its own backends and are judged by the state that they leave."""
