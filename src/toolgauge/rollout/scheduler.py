"""Keep the server busy with episodes, and hand them on in their planned order."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from toolgauge.core.records import Episode, ToolMode
from toolgauge.rollout.grid import MOST_SORTED, Grid, PlannedEpisode
from toolgauge.rollout.journal import Timing

Timings = Sequence[tuple[int, Timing]]  # each request's turn and timing
Play = Callable[[PlannedEpisode], Coroutine[Any, Any, tuple[Episode, Timings]]]
Emit = Callable[[Episode, Timings], None]  # takes each finished episode
_EpisodeTask = asyncio.Task[tuple[Episode, Timings]]
_EpisodeId = tuple[str, ToolMode, int]

# How far the others may run ahead of one slow episode. It bounds memory.
_WINDOW = 4 * MOST_SORTED
# How many episodes of later rounds may be started for each that can run at once. A run that stops early wastes them.
_LOOK_AHEAD = 4


class RoundOfEpisodes(NamedTuple):
    """Episodes whose results are needed before it is known whether the run goes on."""

    episodes: Iterable[PlannedEpisode]
    later_rounds: Iterable[Iterable[PlannedEpisode]] = ()  # which follow if it does


def _id_of(planned: PlannedEpisode) -> _EpisodeId:
    example, mode, repeat = planned
    return example.example_id, mode, repeat


class Scheduler:
    """Plays rounds of episodes, with as many running at once as the concurrency allows.

    While the last episodes of a round finish, it fills the free places with those of the rounds that follow.
    Their results wait for their own round, so where a run stops does not depend on its concurrency.
    """

    def __init__(self, grid: Grid, play: Play, concurrency: Callable[[], int], group: asyncio.TaskGroup) -> None:
        self._grid = grid
        self._play = play
        self._concurrency = concurrency  # which a server may change when it is first reached
        self._group = group
        self._running = 0
        self._one_has_ended = asyncio.Event()
        self._started_early: dict[_EpisodeId, _EpisodeTask] = {}

    def _start(self, planned: PlannedEpisode) -> _EpisodeTask:
        task = self._group.create_task(self._play(planned))
        task.add_done_callback(self._note_end)
        self._running += 1
        return task

    def _note_end(self, _: object) -> None:
        self._running -= 1
        self._one_has_ended.set()

    @property
    def _has_room(self) -> bool:
        return self._running < self._concurrency()

    def _task_for(self, planned: PlannedEpisode) -> _EpisodeTask | None:
        """Return the task that plays an episode, and start it if need be. None if there is no room for it yet."""
        if task := self._started_early.pop(_id_of(planned), None):
            return task
        return self._start(planned) if self._has_room else None

    def _later_episodes(self, this_round: RoundOfEpisodes) -> Iterator[PlannedEpisode]:
        """Yield the episodes of the rounds that may follow, in the order in which they would be started."""
        for episodes in this_round.later_rounds:
            for _, planned in self._grid.in_asking_order(episodes):
                yield planned

    def _look_ahead(self, later_episodes: Iterator[PlannedEpisode]) -> None:
        """Fill the free places with episodes of later rounds."""
        while self._has_room and len(self._started_early) < _LOOK_AHEAD * self._concurrency():
            planned = next(later_episodes, None)
            if planned is None:
                return
            if _id_of(planned) not in self._started_early:
                self._started_early[_id_of(planned)] = self._start(planned)

    async def play_round(self, this_round: RoundOfEpisodes, emit: Emit) -> None:
        """Play all of a round's episodes, and pass each to `emit` in the order in which they were planned."""
        to_start = self._grid.in_asking_order(this_round.episodes)
        later_episodes = self._later_episodes(this_round)
        tasks: dict[int, _EpisodeTask] = {}  # by position, until they are handed on
        upcoming = next(to_start, None)
        next_to_emit = 0
        while True:
            while upcoming and len(tasks) < _WINDOW:
                position, planned = upcoming
                task = self._task_for(planned)
                if task is None:
                    break
                tasks[position] = task
                upcoming = next(to_start, None)

            while next_to_emit in tasks and tasks[next_to_emit].done():
                episode, timings = tasks.pop(next_to_emit).result()
                emit(episode, timings)
                next_to_emit += 1

            if upcoming is None:
                if not tasks:
                    return
                self._look_ahead(later_episodes)
            if self._running:
                self._one_has_ended.clear()
                await self._one_has_ended.wait()

    def drop_unneeded(self) -> None:
        """Cancel what was started for rounds that will not be played."""
        for task in self._started_early.values():
            task.cancel()
