import asyncio
from types import SimpleNamespace

import pytest

from toolgauge.rollout.scheduler import RoundOfEpisodes, Scheduler

GRID = SimpleNamespace(in_asking_order=enumerate)


def play_rounds(sizes, concurrency, rounds_played):
    """Returns the episodes that were started, those that were handed on, and the most that ran at once."""
    numbers = iter(range(sum(sizes)))
    rounds = [[(SimpleNamespace(example_id=next(numbers)), "auto", 0) for _ in range(size)] for size in sizes]
    started, emitted, running, at_once = [], [], set(), []

    async def play(planned):
        number = planned[0].example_id
        started.append(number)
        running.add(number)
        at_once.append(len(running))
        for _ in range(1 + number * 7 % 5):
            await asyncio.sleep(0)
        running.remove(number)
        return number, ()

    async def main():
        async with asyncio.TaskGroup() as group:
            scheduler = Scheduler(GRID, play, lambda: concurrency, group)
            for at, episodes in enumerate(rounds[:rounds_played]):
                await scheduler.play_round(RoundOfEpisodes(episodes, rounds[at + 1 :]), lambda n, _: emitted.append(n))
            scheduler.drop_unneeded()

    asyncio.run(main())
    return started, emitted, max(at_once)


@pytest.mark.parametrize("concurrency", [1, 3, 16])
def test_small_rounds_fill_every_place_and_each_episode_is_played_once(concurrency):
    started, emitted, most_at_once = play_rounds([2, 2, 4, 8, 16], concurrency, rounds_played=5)
    assert sorted(started) == emitted == list(range(32))
    assert most_at_once == concurrency


@pytest.mark.parametrize(("concurrency", "most_wasted"), [(1, 0), (4, 16)])
def test_a_run_that_stops_hands_on_only_its_own_rounds(concurrency, most_wasted):
    started, emitted, _ = play_rounds([2, 3, 500], concurrency, rounds_played=2)
    assert emitted == list(range(5))
    assert len(started) <= 5 + most_wasted
