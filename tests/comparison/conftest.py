import json

import pytest
from support.runs import SMALL


@pytest.fixture
def scripted(cli):
    def run(out, name="oracle", *overrides, task="coherence", size=60):
        sized = [f"task.{task}.num_examples={size}"] if size else []
        cli("run", "engine=scripted", f"engine.agent={name}", *SMALL, f"task={task}", *sized, *overrides, f"out={out}")
        return out

    return run


@pytest.fixture
def gate(cli):
    def result(*words, code):
        cli("compare", *words, "--gate", "--json", code=code)
        return json.loads(cli.out)

    return result
