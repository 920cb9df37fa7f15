import json
from pathlib import Path

import pytest
from support.cases import lines_of


@pytest.fixture
def imported(cli):
    def run(records, *flags):
        Path("log.jsonl").write_text("".join((r if isinstance(r, str) else json.dumps(r)) + "\n" for r in records))
        run.said = cli("import", "log.jsonl", "--force", *flags)
        return lines_of()

    return run
