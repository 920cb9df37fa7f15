"""Transcripts as chat JSON Lines, for supervised fine-tuning."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from toolgauge.config.compose import PARAMS, compose_config, read_params
from toolgauge.config.schema import parse_config
from toolgauge.conversation.history import chat_by_turn, offered_tools, opening
from toolgauge.conversation.scripted import play
from toolgauge.core.bound_task import grade
from toolgauge.core.records import SCORED, Episode, Example, Json, Turn
from toolgauge.errors import EngineError, InputError
from toolgauge.io.console import notice
from toolgauge.io.files import replacing
from toolgauge.io.hashing import digest
from toolgauge.pipeline.setup import bind_tasks
from toolgauge.store.reader import StoredRun, open_run

Transcripts = Iterator[tuple[Example, Episode]]


def _ends_in_calls(turn: Turn) -> bool:
    return turn.status == "completed" and bool(turn.steps[-1].calls)


def _successes(run: StoredRun) -> Transcripts:
    scores = run.scores()
    for example, episode in run.transcripts():
        passed = [row["success"] for row in islice(scores, len(episode.turns))]
        recorded = run.metadata.tasks[example.task].recorded_results
        # A turn can succeed and still hold a mistake that nobody wants to teach.
        clean = all(
            (turn.answer or _ends_in_calls(turn))
            and not turn.unparsed
            and all(call.ran and (recorded or not call.tool_error) for call in turn.calls)
            for turn in episode.turns
        )
        if all(passed) and clean:
            yield example, episode


def _oracles(run: StoredRun) -> Transcripts:
    config = parse_config(run.record.config)
    tasks = bind_tasks(config)
    for stored in run.examples():
        bound = tasks[stored.task]
        # An oracle reads the prompt, and knows only today's wording of it.
        redrawn = bound.example(stored.seed, stored.index)
        example = redrawn if redrawn.example_id == stored.example_id else stored
        for mode in bound.modes(config.tool_modes):
            episode = play(bound, example, mode, "oracle").episode()
            if episode.status not in SCORED:
                raise EngineError(str(episode.turns[-1].error))
            if example.judged and all(grade(bound, example, turn).success for turn in episode.turns):
                yield example, episode


def _chat(example: Example, episode: Episode, recorded: bool, as_strings: bool) -> Json:
    system, tools = opening(example.system, offered_tools(example, episode.turns[0]), episode.tool_mode)
    if (sent := episode.openings.get(0)) and sent["role"] == "system":  # in the wording of its day
        system = [sent]
    *_, (_, whole) = chat_by_turn(example, episode, episode.tool_mode, recorded)
    messages = [*system, *whole]
    if not as_strings:
        for call in (call for message in messages for call in message.get("tool_calls") or ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return {"messages": messages} | ({"tools": tools} if tools else {})


def _write(run: StoredRun, transcripts: Transcripts, out: TextIO, as_strings: bool) -> None:
    project = read_params() if PARAMS.exists() and b"tool_mode" in PARAMS.read_bytes() else compose_config([])
    written, overlap = set(), set()
    for example, episode in transcripts:
        if len({turn.offered for turn in episode.turns}) > 1:
            continue  # a chat has one list of tools, and would teach refusing with the tool at hand
        chat = _chat(example, episode, run.metadata.tasks[example.task].recorded_results, as_strings)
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
    run = open_run(arguments.run)
    transcripts = _oracles(run) if arguments.oracle else _successes(run)
    if arguments.output is None:
        _write(run, transcripts, sys.stdout, arguments.string_arguments)
        return
    with replacing(Path(arguments.output)) as partial, partial.open("w", encoding="utf-8") as out:
        _write(run, transcripts, out, arguments.string_arguments)
