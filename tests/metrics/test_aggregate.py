from collections import Counter
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from support.runs import SMALL, report, scores
from support.server import agent, patchy


def test_the_summary_agrees_with_pandas(cli, server):
    server.respond = patchy
    cli("run", *server.overrides, *SMALL, "seed=[1,2]")
    rows, summary = scores(), pd.read_parquet("out/reports/metrics.parquet")
    by_seed = summary.query("metric == 'reward' and family != 'all'").dropna(subset="seed")
    keys = ["tool_mode", "family", "seed"]
    assert by_seed.set_index(keys)["mean"].to_dict() == pytest.approx(rows.groupby(keys)["reward"].mean().to_dict())
    whole = summary[summary["seed"].isna()].query("family == 'all' and tool_mode == 'none'").set_index("metric")
    assert whole.loc["success", ["n", "clusters"]].tolist() == [16, 8]
    assert whole.loc["tool_policy_match", "n"] == 0
    assert whole.filter(regex="^(failed_at|success)", axis=0)["mean"].sum() == pytest.approx(1)


def test_repeats_give_pass_at_k_and_pass_to_the_k(cli, server):
    seen = Counter()

    def half_the_time(request):
        seen[question := request["messages"][-1]["content"]] += 1
        return agent("oracle" if seen[question] % 2 else "idle")(request)

    server.respond = half_the_time
    cli("run", *server.overrides, *SMALL, "tool_mode=none", "repeats=4", "rollout.preflight=false")
    cell = report("metrics")["coherence"]["none"]
    assert [cell[name] for name in ("success", "pass@2", "pass^2", "pass@4", "pass^4")] == [0.5, 0.8333, 0.1667, 1, 0]


def test_each_mode_is_paired_with_none_family_by_family(cli):
    said = cli("run", "--all", "engine=scripted", "engine.agent=always_call", *SMALL, "task.coherence.num_examples=60")
    effects = report("tool_effects")["coherence"]["auto"]
    assert {family: figures["answer_exact"]["change"] for family, figures in effects.items()} == {
        "all": -0.5,
        "lookup_required": 1,
        "prompt_sufficient": 0,
        "tool_conflict": -1,
    }
    assert effects["lookup_required"]["success"]["control"]
    assert (effects["all"]["schema_valid"]["change"], effects["all"]["success"]["n"]) == (0, 40)
    assert "What tools change in coherence" in said


def test_a_newer_or_damaged_file_is_refused_by_name(cli):
    cli("run", "engine=scripted", *SMALL)
    path = Path("out/reports/outcomes.parquet")
    pq.write_table(pq.read_table(path).replace_schema_metadata({"toolgauge": '{"format_version": 2}'}), path)
    assert "outcomes.parquet has format version 2" in cli("show", "out", code=2)
    path.write_bytes(path.read_bytes()[:100])
    assert "outcomes.parquet is damaged" in cli("show", "out", code=2)
