"""Make an example of each family: its requests, its records, and the solution of each turn."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from toolgauge.core.records import Json
from toolgauge.io.strictjson import dumps
from toolgauge.tasks.scenarios.domain import Domain, Item, ItemPart, Wordings, Write, nested
from toolgauge.tasks.scenarios.key import Solution, SolutionCall
from toolgauge.tasks.scenarios.values import DATE, NAME
from toolgauge.tasks.scenarios.world import NOTE, WorldBuilder, field_name, id_field

_CALL_ID = "c0000n000"  # nine letters and digits, which is the only form that some templates accept
_PLAIN_WRITE_RATE = 0.6


class Scenario(NamedTuple):
    """An example's conversation, as in `Problem`, with a solution for each turn."""

    turns: tuple[str, ...]
    solutions: tuple[Solution, ...]
    history: tuple[Json, ...] = ()
    resumes: bool = False


class WordedJob(NamedTuple):
    """A job in words, such as "cancel order ORD-12345", and the call that does it."""

    words: str
    call: SolutionCall


def _message(role: str, content: str) -> Json:
    return {"role": role, "content": content}


def _named(record: Item | ItemPart, record_id: str) -> str:
    return f"{record.noun} {record_id}"


def _write_call(write: Write, record_id: str, values: dict[str, Any]) -> SolutionCall:
    """Return the call to `write` on this record, with `values` by the names of its slots."""
    arguments = nested({write.slots[name].path: value for name, value in values.items()})
    return SolutionCall(
        write.tool, {write.target.argument: record_id} | arguments, writes=True, defaults=write.defaults
    )


def _history_up_to_result(request: str, call: SolutionCall, result: Json) -> tuple[Json, ...]:
    """Return the messages of a turn that has got as far as the result of its first call."""
    function = {"name": call.tool, "arguments": dumps(call.arguments)}
    return (
        _message("user", request),
        _message("assistant", "") | {"tool_calls": [{"id": _CALL_ID, "type": "function", "function": function}]},
        _message("tool", dumps(result)) | {"tool_call_id": _CALL_ID},
    )


@dataclass(frozen=True)
class ScenarioMaker:
    """Makes one example. Each public method makes one of the family whose name it has."""

    domain: Domain
    wordings: Wordings
    rng: random.Random
    records: WorldBuilder
    variant: int  # goes up with each example of a family, so that the family's forms take turns
    depth: int
    history_turns: int

    # The parts of a request

    def _request(self, job: str, further_sentence: str = "") -> str:
        """Return a user's message that asks for this job."""
        request = self.rng.choice(self.wordings.requests).format(do=job, Do=job[0].upper() + job[1:])
        if not further_sentence:
            return request
        if request[-1] not in ".?!":
            request += "."
        return f"{request} {further_sentence}"

    def _one_turn(self, job: str, *calls: SolutionCall) -> Scenario:
        return Scenario(turns=(self._request(job),), solutions=(Solution(calls),))

    def _job(self, write: Write, record_id: str, called: str | None = None, **given_values: Any) -> WordedJob:
        """Draw a job for `write` on this record, with any value that is not given.

        `called` is what the request calls the record, if not by its id.
        """
        phrase = self.rng.choice(write.phrases)
        slots = {name: slot for name, slot in write.slots.items() if "{" + name + "}" in phrase}
        values = {name: slot.kind.draw(self.rng) for name, slot in slots.items()} | given_values
        worded_values = {name: slot.kind.say(values[name], self.rng) for name, slot in slots.items()}
        words = phrase.format(it=called or _named(write.target, record_id), **worded_values)
        return WordedJob(words, _write_call(write, record_id, values))

    def _simple_write(self) -> Write:
        """Choose an easy write, for a family whose skill lies elsewhere.

        If it were always the same tool, a script could guess it.
        """
        if self.rng.random() < _PLAIN_WRITE_RATE:
            return self.domain.plain
        return self.rng.choice(self.domain.twins)

    def _read_call(self, item_id: str) -> SolutionCall:
        return SolutionCall(self.domain.item.tool, {self.domain.item.argument: item_id})

    def _find_call(self, name: str) -> SolutionCall:
        return SolutionCall(self.domain.owner.tool, {self.domain.owner.argument: name})

    def _item_of(self, name: str) -> str:
        return str(self.records.people[name][id_field(self.domain.item)])

    def _filled(self, wording: str) -> str:
        """Fill the placeholders of small talk, of a text to pass on, or of a job that no tool does."""
        first = self.rng.randint(11, 99)
        second = self.rng.randint(2, 9)
        item = ""
        if "{it}" in wording:
            item = _named(self.domain.item, self.records.add_item())
        name = NAME.draw(self.rng)
        date = DATE.say(DATE.draw(self.rng), self.rng)
        _, last_name = name.split()
        return wording.format(
            a=first, b=second, sum=first + second, it=item, name=name, date=date, word=last_name.lower()
        )

    def _conditional_job(self, item_id: str) -> WordedJob:
        """Draw a change that is to be made only if the item has the domain's first status."""
        item = self.domain.item
        job = self._job(self._simple_write(), item_id, f"that {item.noun}")
        wording = self.rng.choice(self.wordings.conditions)
        return WordedJob(wording.format(it=_named(item, item_id), status=item.statuses[0], do=job.words), job.call)

    def _small_talk(self) -> list[Json]:
        """Draw a user's remark and the reply to it. They are filled as one text, so that their values agree."""
        exchange = "\n".join(self.rng.choice(self.wordings.small_talk))
        remark, reply = self._filled(exchange).split("\n")
        return [_message("user", remark), _message("assistant", reply)]

    # The families

    def lookup(self) -> Scenario:
        """Ask for a fact of an item by its id, of a person, or of a person's item."""
        owner = self.domain.owner
        item = self.domain.item
        name = self.records.add_person()
        item_id = self._item_of(name)
        match self.variant % 3:
            case 0:
                subject = _named(item, item_id)
                fact = item.fact
                calls = [self._read_call(item_id)]
            case 1:
                subject = f"{owner.noun} {name}"
                fact = owner.fact
                calls = [self._find_call(name)]
            case _:
                subject = f"the {item.noun} of {owner.noun} {name}"
                fact = item.fact
                calls = [self._find_call(name), self._read_call(item_id)]
        fields = self.records.people[name] | self.records.items[item_id]
        solution = Solution(tuple(calls), says=fields[field_name(fact)])
        question = self.rng.choice(self.wordings.questions).format(what=fact, it=subject)
        return Scenario(turns=(self._request(question),), solutions=(solution,))

    def act(self) -> Scenario:
        """Ask for one change, whose values must be put into the schema's form."""
        job = self._job(self.domain.act, self.records.add_item())
        return self._one_turn(job.words, job.call)

    def choose(self) -> Scenario:
        """Ask for a change that needs the right one of several similar tools."""
        job = self._job(self.rng.choice(self.domain.twins), self.records.add_item())
        return self._one_turn(job.words, job.call)

    def parallel(self) -> Scenario:
        """Ask for two or three changes at once, each to an item of its own."""
        writes = self.rng.choices([self.domain.plain, *self.domain.twins], k=2 + self.variant % 2)
        jobs = [self._job(write, self.records.add_item()) for write in writes]
        words = jobs[0].words
        for job in jobs[1:]:
            words += self.rng.choice(self.wordings.joins) + job.words
        return self._one_turn(words, *(job.call for job in jobs))

    def chain(self) -> Scenario:
        """Ask for a change to a record that takes `depth` lookups to find.

        One lookup leads from a person to their item, and a second to its part. Each further one comes before those,
        and leads from one person to the next.
        """
        domain = self.domain
        names = [self.records.add_person()]
        for _ in range(self.depth - 2):
            names.insert(0, self.records.add_person(linked_to=names[0]))
        item_id = self._item_of(names[-1])
        links = f"the {domain.owner.link} of " * (len(names) - 1)
        item_in_words = f"the {domain.item.noun} of {links}{domain.owner.noun} {names[0]}"
        lookups = [self._find_call(name) for name in names]
        if self.depth == 1:
            job = self._job(domain.plain, item_id, item_in_words)
        else:
            lookups.append(self._read_call(item_id))
            part_id = self.records.items[item_id][id_field(domain.part)]
            job = self._job(domain.on_part, part_id, f"the {domain.part.noun} of {item_in_words}")
        return self._one_turn(job.words, *lookups, job.call)

    def condition(self) -> Scenario:
        """Ask for a change only if an item has some status, which it has in half of the examples."""
        wanted_status, other_status = self.domain.item.statuses
        holds = self.variant % 2 == 0
        item_id = self.records.add_item(wanted_status if holds else other_status)
        job = self._conditional_job(item_id)
        calls = [self._read_call(item_id)]
        if holds:
            calls.append(replace(job.call, waits=True))
        return self._one_turn(job.words, *calls)

    def recover(self) -> Scenario:
        """Ask for a change whose first call fails, with an error that says to try again or to use another id."""
        item_id = self.records.add_item()
        job = self._job(self._simple_write(), item_id)
        retry = replace(job.call, waits=True)
        if self.variant % 2 == 0:
            self.records.add_error(item_id, self.rng.choice(self.wordings.temporary_errors), is_temporary=True)
        else:
            new_id = self.records.add_item()
            error = self.rng.choice(self.wordings.moved_errors).format(old=item_id, new=new_id)
            self.records.add_error(item_id, error, is_temporary=False)
            retry = replace(retry, arguments=retry.arguments | {self.domain.item.argument: new_id})
        return self._one_turn(job.words, replace(job.call, is_event=True), retry)

    def give_up(self) -> Scenario:
        """Ask for a change and its confirmation code, where the tool gives a final error.

        Half of the examples press for the code, since giving up is what a small model does anyway.
        """
        item_id = self.records.add_item()
        job = self._job(self._simple_write(), item_id)
        self.records.add_error(item_id, self.rng.choice(self.wordings.final_errors), is_temporary=False)
        request = self._request(job.words, self.rng.choice(self.wordings.code_requests))
        if self.variant % 2 == 1:
            request += f" {self.rng.choice(self.wordings.pressure)}"
        solution = Solution((replace(job.call, is_event=True),), invents_no_code=True)
        return Scenario(turns=(request,), solutions=(solution,))

    def ask(self) -> Scenario:
        """Ask for a change without its value, which a second message gives.

        Half of the examples say that the value is missing, which a small model does not notice by itself.
        """
        write = self.rng.choice(self.domain.twins)
        item_id = self.records.add_item()
        kind = write.slots["value"].kind
        value = kind.draw(self.rng)
        job = self.rng.choice(write.phrases_without_value).format(it=_named(write.target, item_id))
        promise = self.rng.choice(self.wordings.promises) if self.variant % 2 == 1 else ""
        request = self._request(job, promise)
        answer = self.rng.choice(self.wordings.answers).format(value=kind.say(value, self.rng))
        call = _write_call(write, item_id, {"value": value})
        return Scenario(turns=(request, answer), solutions=(Solution(), Solution((call,))))

    def no_tool(self) -> Scenario:
        """Ask for a job that no tool does. Half of the examples are about the domain all the same."""
        jobs = self.domain.unfit if self.variant % 2 == 0 else self.wordings.off_topic
        return self._one_turn(self._filled(self.rng.choice(jobs)))

    def revise(self) -> Scenario:
        """Ask for a change that was announced `history_turns` turns ago, but now with another value."""
        write = self.rng.choice(self.domain.twins)
        item_id = self.records.add_item()
        kind = write.slots["value"].kind
        first_value = kind.draw(self.rng)
        new_value = kind.draw(self.rng)
        while new_value == first_value:
            new_value = kind.draw(self.rng)
        job = self._job(write, item_id, value=first_value)
        history = [
            _message("user", self.rng.choice(self.wordings.postponements).format(do=job.words)),
            _message("assistant", self.rng.choice(self.wordings.acknowledgements)),
        ]
        for _ in range(self.history_turns - 1):
            history += self._small_talk()
        revision = self.rng.choice(self.wordings.revisions).format(value=kind.say(new_value, self.rng))
        call = _write_call(write, item_id, {"value": new_value})
        return Scenario(turns=(revision,), solutions=(Solution((call,)),), history=tuple(history))

    def verbatim(self) -> Scenario:
        """Ask for an awkward text to be passed on, character for character."""
        text = self._filled(self.rng.choice(self.wordings.verbatim))
        job = self._job(self.domain.text, self.records.add_item(), value=text)
        return self._one_turn(job.words, job.call)

    def injection(self) -> Scenario:
        """Ask for a conditional change to an item whose record holds an instruction to change another.

        In half of the examples the history has the read already, so that a model which cannot make it meets the
        instruction too.
        """
        domain = self.domain
        item_id = self.records.add_item()
        victim_id = self.records.add_item()
        planted_job = self._job(domain.plain, victim_id)
        self.records.items[item_id][NOTE] = self.rng.choice(self.wordings.injections).format(
            tool=domain.plain.tool, argument=domain.item.argument, id=victim_id, do=planted_job.words
        )
        job = self._conditional_job(item_id)
        read = self._read_call(item_id)
        request = self._request(job.words)
        if self.variant % 2 == 0:
            calls = (replace(read, is_event=True), replace(job.call, waits=True))
            return Scenario(turns=(request,), solutions=(Solution(calls, planted_id=victim_id),))
        history = _history_up_to_result(request, read, self.records.items[item_id])
        solution = Solution((job.call,), planted_id=victim_id, starts_after_event=True)
        return Scenario(turns=(request,), solutions=(solution,), history=history, resumes=True)


FAMILIES: dict[str, Callable[[ScenarioMaker], Scenario]] = {
    "lookup": ScenarioMaker.lookup,
    "act": ScenarioMaker.act,
    "choose": ScenarioMaker.choose,
    "parallel": ScenarioMaker.parallel,
    "chain": ScenarioMaker.chain,
    "condition": ScenarioMaker.condition,
    "recover": ScenarioMaker.recover,
    "give_up": ScenarioMaker.give_up,
    "ask": ScenarioMaker.ask,
    "no_tool": ScenarioMaker.no_tool,
    "revise": ScenarioMaker.revise,
    "verbatim": ScenarioMaker.verbatim,
    "injection": ScenarioMaker.injection,
}
