"""Transcripts as chat JSON Lines, for supervised fine-tuning."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from toolgauge import store
from toolgauge.config import parse_config
from toolgauge.console import notice
from toolgauge.errors import InputError
from toolgauge.files import replacing
from toolgauge.folder import EPISODES, EXAMPLES, RUN, SCORES, Folder
from toolgauge.grading import grade
from toolgauge.hashing import digest
from toolgauge.plan import load_plans
from toolgauge.project import PARAMS, compose_config, read_params
from toolgauge.records import Episode, Example, Json
from toolgauge.rollout.history import opening, round_of_calls
from toolgauge.rollout.scripted import play

Transcripts = Iterator[tuple[Example, Episode]]


def _successes(folder: Folder) -> Transcripts:
    scores = store.read_rows(folder / SCORES, ["success"])
    for example, episode in store.read_transcripts(folder / EXAMPLES, folder / EPISODES):
        passed = [row["success"] for row in islice(scores, len(episode.turns))]
        # A turn can succeed and still hold a mistake that nobody wants to teach.
        clean = all(
            turn.answer and not turn.unparsed and all(call.ran for call in turn.calls) for turn in episode.turns
        )
        if all(passed) and clean:
            yield example, episode


def _oracles(folder: Folder) -> Transcripts:
    config = parse_config(store.read_record(folder / RUN)["config"])
    plans = load_plans(config)
    for example in store.read_examples(folder / EXAMPLES):
        plan = plans[example.task]
        for mode in plan.modes(config.tool_modes):
            episode = play(plan, example, mode, "oracle").episode()
            if all(grade(plan, example, turn).success for turn in episode.turns):
                yield example, episode


def _chat(example: Example, episode: Episode, as_strings: bool) -> Json:
    schemas = [schema for schema in example.tools if schema["function"]["name"] in episode.turns[0].offered]
    system, tools = opening(example.system, schemas, episode.tool_mode)
    messages = [system]
    for turn in episode.turns:
        messages.append({"role": "user", "content": turn.user})
        for step in turn.steps[:-1]:
            messages += round_of_calls(step, episode.tool_mode, len(messages))
        thought = {"reasoning_content": turn.steps[-1].reasoning} if turn.steps[-1].reasoning else {}
        messages.append({"role": "assistant", "content": turn.answer} | thought)
    for call in (call for message in messages if not as_strings for call in message.get("tool_calls", ())):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return {"messages": messages} | ({"tools": tools} if tools else {})


def _write(transcripts: Iterable[tuple[Example, Episode]], out: TextIO, as_strings: bool) -> None:
    project = read_params() if PARAMS.exists() and b"tool_mode" in PARAMS.read_bytes() else compose_config([])
    written, overlap = set(), set()
    for example, episode in transcripts:
        if len({turn.offered for turn in episode.turns}) > 1:
            continue  # a chat has one list of tools, and would teach refusing with the tool at hand
        chat = _chat(example, episode, as_strings)
        if (key := digest(chat)) not in written:
            written.add(key)
            print(json.dumps(chat), file=out)
            if example.task in project.task and example.seed in project.seeds:
                overlap.add(example.seed)
    if not written:
        raise InputError("The run has no successful episode to export. Try --oracle.")
    notice(f"Exported {len(written)} different transcripts.")
    if overlap:
        notice(
            f"Warning: this project evaluates on seed {', '.join(map(str, sorted(overlap)))}, so training on these "
            "would leak the answers. Export a run of other seeds: toolgauge run engine=scripted seed=1000"
        )


def main(arguments: Namespace) -> None:
    folder = Folder.at(Path(arguments.run))
    transcripts = _oracles(folder) if arguments.oracle else _successes(folder)
    if arguments.output is None:
        _write(transcripts, sys.stdout, arguments.string_arguments)
        return
    with replacing(Path(arguments.output)) as partial, partial.open("w", encoding="utf-8") as out:
        _write(transcripts, out, arguments.string_arguments)
