"""The one reader of runs: a folder, a git revision or a DVC experiment, of any released version."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import pyarrow as pa

from toolgauge.core.records import Episode, Example, Json
from toolgauge.errors import InputError
from toolgauge.io.files import expanded
from toolgauge.store.excerpts import wordings_of
from toolgauge.store.metadata import RunMetadata, RunRecord, SummaryRow, Wording
from toolgauge.store.rows import ExampleReader, episode_from
from toolgauge.store.run_dir import EPISODES, EXAMPLES, METRICS_TABLE, OUTCOMES, RUN, SCORES, SWEEP, TIMINGS, RunDir
from toolgauge.store.stored_file import StoredFile

_FIRST_EXAMPLES = 500
T = TypeVar("T")
Check = Callable[[str, StoredFile, StoredFile], None]  # takes a name, its file, and outcomes.parquet


def _among(ids: Collection[str] | None) -> Callable[[pa.Table], Any] | None:
    if ids is None:
        return None
    import pyarrow.compute as pc

    wanted = pa.array(list(ids), pa.string())
    return lambda batch: pc.is_in(batch["example_id"], wanted)


class StoredRun:
    """A run to read. Each file is opened when first needed, as a revision or a clone may have no data/."""

    def __init__(self, name: str, locate: Callable[[str], StoredFile], check: Check | None = None) -> None:
        self.name = name
        self._locate = locate
        self._check = check
        self._opened: dict[str, StoredFile] = {}

    def has(self, name: str) -> bool:
        """True if the run has this file."""
        return self._locate(name).path.exists()

    def read(self, name: str) -> bytes | None:
        """Return the content of any file in the run's folder, or None if it is missing."""
        path = self._locate(name).path
        return path.read_bytes() if path.is_file() else None

    def file(self, name: str) -> StoredFile:
        """Open one of the run's files, and check that it belongs with the others."""
        if name not in self._opened:
            file = self._locate(name)
            if self._check and name != OUTCOMES:
                self._check(name, file, self.file(OUTCOMES))
            self._opened[name] = file
        return self._opened[name]

    @property
    def metadata(self) -> RunMetadata:
        """Who was measured, and on which tasks."""
        return self.file(OUTCOMES).metadata

    @cached_property
    def record(self) -> RunRecord:
        """The contents of run.json."""
        return self.file(RUN).json(RunRecord)

    @cached_property
    def timings(self) -> StoredFile | None:
        """The requests' timings. None unless run.json has their hash, as an older project may mix two runs'."""
        if not (self.has(RUN) and self.has(TIMINGS)):
            return None
        return self.file(TIMINGS) if self.file(TIMINGS).content_hash == self.record.timings_hash else None

    @property
    def private_parts(self) -> list[Path]:
        """The paths whose permissions say who may read the run's text."""
        folder = find_folder(self.name)
        if not folder.newest(OUTCOMES).exists():
            folder = RunDir.at(Path())  # a revision's transcripts are as private as the project's
        return [folder / "data", folder / EPISODES]

    def wordings(self) -> tuple[Wording, ...]:
        """Return the run's system prompts and catalogs. Private ones are not in run.json, and are read from data/."""
        tasks = self.metadata.tasks
        private = [name for name, task in tasks.items() if task.recorded_results and task.shareable is False]
        if private and self.has(EXAMPLES):
            with suppress(InputError):  # data/ may be from another revision
                return (*self.record.wordings, *wordings_of(self.first_examples_of(private)))
        return self.record.wordings

    def first_examples_of(self, tasks: Collection[str]) -> Iterator[Example]:
        """Yield the first few hundred examples of these tasks, without their variants."""
        if not tasks:
            return iter(())
        batches = self.file(EXAMPLES).batches(["example_id", "task", "variant_of"])
        rows = chain.from_iterable(batch.to_pylist() for batch in batches)
        ids = (row["example_id"] for row in rows if row["task"] in tasks and not row["variant_of"])
        first = list(islice(ids, _FIRST_EXAMPLES))
        return islice(self.examples(first), len(first))

    def example_names(self) -> dict[str, str]:
        """Return the names that authors gave their examples, by id."""
        named = self.file(OUTCOMES).table(["example_id", "example_name"]).drop_null().to_pydict()
        return dict(zip(named["example_id"], named["example_name"], strict=True))

    def summary(self) -> Iterator[SummaryRow]:
        """Yield the rows of metrics.parquet."""
        return self.file(METRICS_TABLE).rows(partial(msgspec.convert, type=SummaryRow))

    def result(self, name: str, kind: type[T]) -> T | None:
        """Read a JSON file of results. Return None if it is missing, or its stage was turned off."""
        if not self.has(name):
            return None
        file = self.file(name)
        file.check_version(self.metadata.format_versions.get(file.path.name, 1))
        return file.json(kind) if file.json(Json) else None

    def examples(self, ids: Collection[str] | None = None) -> Iterator[Example]:
        """Yield the examples with these ids, or all of them."""
        reader = ExampleReader()
        among = _among(ids)

        def keep(batch: pa.Table) -> Any:
            reader.add_parts(batch["parts"].drop_null().to_pylist())  # an example may use those of one that is left out
            return among(batch) if among else None

        return self.file(EXAMPLES).rows(reader.example, keep)

    def scores(self, ids: Collection[str] | None = None) -> Iterator[Json]:
        """Yield the score of each turn of these examples, in the order of the episodes."""
        return self.file(SCORES).rows(lambda row: row, _among(ids))

    def transcripts(self, ids: Collection[str] | None = None) -> Iterator[tuple[Example, Episode]]:
        """Yield each episode with its example. Both files are in the same order, so neither is held in memory."""
        upcoming = self.examples(ids)
        episodes = self.file(EPISODES)
        example = None
        for episode in episodes.rows(episode_from, _among(ids)):
            while example is None or example.example_id != episode.example_id:
                example = next(upcoming, None)
                if example is None:
                    raise InputError(f"{episodes.label} was made from other examples. Run the rollout stage again.")
            yield example, episode

    def scored_transcripts(self, ids: Collection[str] | None = None) -> Iterator[tuple[Example, Episode, list[Json]]]:
        """Yield each episode with its example, and the scores of its turns."""
        scores = self.scores(ids)
        for example, episode in self.transcripts(ids):
            yield example, episode, list(islice(scores, len(episode.turns)))


def _in_folder(folder: RunDir, name: str) -> StoredFile:
    return StoredFile(folder.newest(name), str(folder / name))


def own_run(folder: RunDir) -> StoredRun:
    """Open the run that this process is making or has just made. Its files are not checked, and need not all exist."""
    return StoredRun(str(folder.root), partial(_in_folder, folder))


def find_folder(name: str) -> RunDir:
    """Return the folder that a run's name stands for. It need not exist."""
    folder = RunDir.at(expanded(name))
    # DVC calls the current folder `workspace`, which a run folder of that name takes precedence over.
    is_alias = name == "workspace" and not any((folder / file).exists() for file in (OUTCOMES, SWEEP))
    return RunDir.at(Path()) if is_alias else folder


def open_run(name: str) -> StoredRun:
    """Open a finished run by its folder, its git revision or its DVC experiment."""
    # Imported here, since a run that is starting needs neither, and its first request would wait for them.
    from toolgauge.store.consistency import check_belongs
    from toolgauge.store.revisions import Revision, find_commit

    folder = find_folder(name)
    if (folder / SWEEP).exists():
        raise InputError(f"{name} is a sweep. Name one of the run folders inside it.")
    if folder.newest(OUTCOMES).exists():
        run = StoredRun(name, partial(_in_folder, folder), check=check_belongs)
    elif commit := find_commit(name):
        run = StoredRun(name, Revision(name, commit).locate, check=check_belongs)
        if not run.has(OUTCOMES):
            raise InputError(f"{name} has no {OUTCOMES} under this folder. Commit reports/ after `dvc repro`.")
    else:
        raise InputError(
            f"{name} is not a finished run folder, a git revision or a DVC experiment: "
            f"{folder / OUTCOMES} does not exist. Check the name."
        )
    if not run.metadata.tasks:
        raise InputError(f"{run.file(OUTCOMES).label} is damaged (it names no task). Run again to rebuild it.")
    return run
