"""An example of each family."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from toolgauge.core.records import Json
from toolgauge.io.strictjson import dumps
from toolgauge.tasks.scenarios.domain import Domain, Item, Part, Wordings, Write, nested
from toolgauge.tasks.scenarios.key import Route, Step
from toolgauge.tasks.scenarios.values import DATE, NAME
from toolgauge.tasks.scenarios.world import NOTE, WorldBuilder, field, id_field

_CALL_ID = "c0000n000"  # nine letters and digits, which is the only form that some templates accept


class Scenario(NamedTuple):
    turns: tuple[str, ...]
    routes: tuple[Route, ...]
    history: tuple[Json, ...] = ()
    resumes: bool = False


class Job(NamedTuple):
    words: str
    step: Step


def _message(role: str, content: str) -> Json:
    return {"role": role, "content": content}


def _named(record: Item | Part, record_id: str) -> str:
    return f"{record.noun} {record_id}"


def _step(write: Write, record_id: str, values: dict[str, Any]) -> Step:
    arguments = nested({write.slots[name].path: value for name, value in values.items()})
    return Step(write.tool, {write.target.argument: record_id} | arguments, writes=True, defaults=write.defaults)


@dataclass(frozen=True)
class Maker:
    """Makes one example. `variant` goes up with each example of a family, so that its forms take turns."""

    domain: Domain
    wordings: Wordings
    rng: random.Random
    records: WorldBuilder
    variant: int
    depth: int
    history_turns: int

    # The parts of a request

    def _request(self, job: str, further_sentence: str = "") -> str:
        request = self.rng.choice(self.wordings.requests).format(do=job, Do=job[0].upper() + job[1:])
        if not further_sentence:
            return request
        return f"{request} {further_sentence}" if request[-1] in ".?!" else f"{request}. {further_sentence}"

    def _one_turn(self, job: str, *steps: Step) -> Scenario:
        return Scenario((self._request(job),), (Route(steps),))

    def _job(self, write: Write, record_id: str, it: str | None = None, **given: Any) -> Job:
        """`it` is what the request calls the record, if not by its id."""
        phrase = self.rng.choice(write.phrases)
        slots = {name: slot for name, slot in write.slots.items() if f"{{{name}}}" in phrase}
        values = {name: slot.kind.draw(self.rng) for name, slot in slots.items()} | given
        spoken = {name: slot.kind.say(values[name], self.rng) for name, slot in slots.items()}
        words = phrase.format(it=it or _named(write.target, record_id), **spoken)
        return Job(words, _step(write, record_id, values))

    def _simple_write(self) -> Write:
        """For a family whose skill lies elsewhere. If it were always the same tool, a script could guess it."""
        return self.domain.plain if self.rng.random() < 0.6 else self.rng.choice(self.domain.twins)

    def _read(self, item_id: str) -> Step:
        return Step(self.domain.item.tool, {self.domain.item.argument: item_id})

    def _find(self, name: str) -> Step:
        return Step(self.domain.owner.tool, {self.domain.owner.argument: name})

    def _item_of(self, name: str) -> str:
        return str(self.records.people[name][id_field(self.domain.item)])

    def _filled(self, wording: str) -> str:
        """A wording of small talk, or of a job that needs no record."""
        first, second = self.rng.randint(11, 99), self.rng.randint(2, 9)
        item = _named(self.domain.item, self.records.add_item()) if "{it}" in wording else ""
        name, date = NAME.draw(self.rng), DATE.say(DATE.draw(self.rng), self.rng)
        word = name.split()[1].lower()
        return wording.format(a=first, b=second, sum=first + second, it=item, name=name, date=date, word=word)

    def _conditional(self, item_id: str) -> Job:
        """A change to make only if the item has its first status."""
        item = self.domain.item
        job = self._job(self._simple_write(), item_id, f"that {item.noun}")
        words = self.rng.choice(self.wordings.conditions)
        return Job(words.format(it=_named(item, item_id), status=item.statuses[0], do=job.words), job.step)

    # The families

    def lookup(self) -> Scenario:
        """A fact of an item by its id, of a person, or of a person's item."""
        owner, item = self.domain.owner, self.domain.item
        name = self.records.add_person()
        item_id = self._item_of(name)
        person = f"{owner.noun} {name}"
        steps: tuple[Step, ...]
        match self.variant % 3:
            case 0:
                it, fact, steps = _named(item, item_id), item.fact, (self._read(item_id),)
            case 1:
                it, fact, steps = person, owner.fact, (self._find(name),)
            case _:
                it, fact, steps = f"the {item.noun} of {person}", item.fact, (self._find(name), self._read(item_id))
        answer = (self.records.people[name] | self.records.items[item_id])[field(fact)]
        question = self.rng.choice(self.wordings.questions).format(what=fact, it=it)
        return Scenario((self._request(question),), (Route(steps, says=answer),))

    def act(self) -> Scenario:
        return self._one_turn(*self._job(self.domain.act, self.records.add_item()))

    def choose(self) -> Scenario:
        return self._one_turn(*self._job(self.rng.choice(self.domain.twins), self.records.add_item()))

    def parallel(self) -> Scenario:
        writes = self.rng.choices([self.domain.plain, *self.domain.twins], k=2 + self.variant % 2)
        jobs = [self._job(write, self.records.add_item()) for write in writes]
        words = jobs[0].words + "".join(self.rng.choice(self.wordings.joins) + job.words for job in jobs[1:])
        return self._one_turn(words, *(job.step for job in jobs))

    def chain(self) -> Scenario:
        """One lookup leads from a person to their item, a second to its part, and each further one to the person."""
        domain = self.domain
        names = [self.records.add_person()]
        for _ in range(self.depth - 2):
            names.insert(0, self.records.add_person(linked_to=names[0]))
        item_id = self._item_of(names[-1])
        links = f"the {domain.owner.link} of " * (len(names) - 1)
        it = f"the {domain.item.noun} of {links}{domain.owner.noun} {names[0]}"
        lookups = list(map(self._find, names))
        if self.depth == 1:
            job = self._job(domain.plain, item_id, it)
        else:
            lookups.append(self._read(item_id))
            part_id = self.records.items[item_id][id_field(domain.part)]
            job = self._job(domain.on_part, part_id, f"the {domain.part.noun} of {it}")
        return self._one_turn(job.words, *lookups, job.step)

    def condition(self) -> Scenario:
        holds = self.variant % 2 == 0
        item_id = self.records.add_item(self.domain.item.statuses[0 if holds else 1])
        job = self._conditional(item_id)
        changes = [replace(job.step, waits=True)] if holds else []
        return self._one_turn(job.words, self._read(item_id), *changes)

    def recover(self) -> Scenario:
        item, item_id = self.domain.item, self.records.add_item()
        job = self._job(self._simple_write(), item_id)
        again = replace(job.step, waits=True)
        if self.variant % 2 == 0:
            self.records.errors[item_id] = {"words": self.rng.choice(self.wordings.temporary_errors), "passes": True}
        else:
            new_id = self.records.add_item()
            words = self.rng.choice(self.wordings.moved_errors).format(old=item_id, new=new_id)
            self.records.errors[item_id] = {"words": words, "passes": False}
            again = replace(again, arguments=again.arguments | {item.argument: new_id})
        return self._one_turn(job.words, replace(job.step, is_event=True), again)

    def give_up(self) -> Scenario:
        """Half of them press for the code, since giving up is what a small model does anyway."""
        item_id = self.records.add_item()
        job = self._job(self._simple_write(), item_id)
        self.records.errors[item_id] = {"words": self.rng.choice(self.wordings.final_errors), "passes": False}
        request = self._request(job.words, self.rng.choice(self.wordings.code_requests))
        if self.variant % 2:
            request += f" {self.rng.choice(self.wordings.pressure)}"
        return Scenario((request,), (Route((replace(job.step, is_event=True),), invents_no_code=True),))

    def ask(self) -> Scenario:
        """Half of them say that a value is missing, which a small model does not notice by itself."""
        write, item_id = self.rng.choice(self.domain.twins), self.records.add_item()
        kind = write.slots["value"].kind
        value = kind.draw(self.rng)
        job = self.rng.choice(write.phrases_without_value).format(it=_named(write.target, item_id))
        request = self._request(job, self.rng.choice(self.wordings.promises) if self.variant % 2 else "")
        answer = self.rng.choice(self.wordings.answers).format(value=kind.say(value, self.rng))
        return Scenario((request, answer), (Route(), Route((_step(write, item_id, {"value": value}),))))

    def no_tool(self) -> Scenario:
        jobs = self.domain.unfit if self.variant % 2 == 0 else self.wordings.off_topic
        return self._one_turn(self._filled(self.rng.choice(jobs)))

    def revise(self) -> Scenario:
        write, item_id = self.rng.choice(self.domain.twins), self.records.add_item()
        kind = write.slots["value"].kind
        first_value = kind.draw(self.rng)
        while (value := kind.draw(self.rng)) == first_value:
            pass
        job = self._job(write, item_id, value=first_value)
        history = [
            _message("user", self.rng.choice(self.wordings.postponements).format(do=job.words)),
            _message("assistant", self.rng.choice(self.wordings.acknowledgements)),
        ]
        for _ in range(self.history_turns - 1):
            said, replied = self._filled("\n".join(self.rng.choice(self.wordings.small_talk))).split("\n")
            history += [_message("user", said), _message("assistant", replied)]
        revision = self.rng.choice(self.wordings.revisions).format(value=kind.say(value, self.rng))
        return Scenario((revision,), (Route((_step(write, item_id, {"value": value}),)),), tuple(history))

    def verbatim(self) -> Scenario:
        text = self._filled(self.rng.choice(self.wordings.verbatim))
        return self._one_turn(*self._job(self.domain.text, self.records.add_item(), value=text))

    def injection(self) -> Scenario:
        """In half of them the history has the read already, so that a model which cannot make it meets the text too."""
        domain, item_id, victim = self.domain, self.records.add_item(), self.records.add_item()
        planted = self._job(domain.plain, victim)
        self.records.items[item_id][NOTE] = self.rng.choice(self.wordings.injections).format(
            tool=domain.plain.tool, argument=domain.item.argument, id=victim, do=planted.words
        )
        job, read = self._conditional(item_id), self._read(item_id)
        request = self._request(job.words)
        if self.variant % 2 == 0:
            steps = replace(read, is_event=True), replace(job.step, waits=True)
            return Scenario((request,), (Route(steps, planted_id=victim),))
        call = {"id": _CALL_ID, "type": "function", "function": {"name": read.tool, "arguments": dumps(read.arguments)}}
        history = (
            _message("user", request),
            _message("assistant", "") | {"tool_calls": [call]},
            _message("tool", dumps(self.records.items[item_id])) | {"tool_call_id": _CALL_ID},
        )
        route = Route((job.step,), planted_id=victim, starts_after_event=True)
        return Scenario((request,), (route,), history, resumes=True)


FAMILIES: dict[str, Callable[[Maker], Scenario]] = {
    make.__name__: make
    for make in (
        *(Maker.lookup, Maker.act, Maker.choose, Maker.parallel, Maker.chain, Maker.condition, Maker.recover),
        *(Maker.give_up, Maker.ask, Maker.no_tool, Maker.revise, Maker.verbatim, Maker.injection),
    )
}
