"""Something that one writer changes, with all that the server has said about it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import islice
from random import Random

from crashes.client import Client, answer_id, succeeded
from wire.messages import Response

ABSENT = None
CONFLICT = 409


class Lost(AssertionError):
    """The server shows something that its own answers rule out."""


@dataclass
class Fact:
    """A value that was written or read. `answer` is None if no answer came."""

    value: Hashable
    answer: str | None


class Subject(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.facts: list[Fact] = []
        self.acknowledged = 0

    @abstractmethod
    def read(self, client: Client) -> tuple[Hashable, Response]:
        """The value now, and the answer that showed it."""

    @abstractmethod
    def change(self, client: Client, random: Random) -> None:
        """Makes one change through `attempt`."""

    @property
    def value(self) -> Hashable:
        return self.facts[-1].value if self.facts else ABSENT

    def attempt(self, value: Hashable, send: Callable[[], Response]) -> Response:
        """A conflict leaves no fact, so a refused value must never show."""
        fact = Fact(value, None)
        self.facts.append(fact)
        reply = send()
        if reply.status == CONFLICT:
            self.facts.pop()
        else:
            fact.answer = answer_id(succeeded(reply))
            self.acknowledged += 1
        return reply

    def check(self, client: Client, was_sent: Callable[[str], bool] = lambda _: True) -> Fact:
        """Requires the value of the last answer that was sent, or of a write that was then under way."""
        value, reply = self.read(client)
        allowed = list(self._allowed(was_sent))
        if value not in allowed:
            raise Lost(f"{self.name} is {value!r}, and must be one of {allowed!r}")
        return Fact(value, answer_id(reply))

    def settle(self, client: Client) -> None:
        """Checks the value, and holds the server to it from now on."""
        self.facts.append(self.check(client))

    def _allowed(self, was_sent: Callable[[str], bool]) -> Iterator[Hashable]:
        known = len(self.facts)
        while known and not ((answer := self.facts[known - 1].answer) and was_sent(answer)):
            known -= 1
        yield self.facts[known - 1].value if known else ABSENT
        for fact in islice(self.facts, known, None):
            yield fact.value
            if fact.answer:
                return
