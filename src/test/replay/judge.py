"""Decides which of Abreast's replies are wrong.

A reply that is not that of the first run of stock is only a suspect.  It is cleared if the second run of stock does not
repeat the first, or if stock gives it too when it is made to choose another plan.
"""
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from . import batch, wire
from .compare import Answer, answer
from .follow import follow
from .rules import Rules
from .script import Execution, Replies, Script, Step
from .server import Server
from .statement import Statement

# Each method is set either way, since a suite may have turned off the only other one.
METHODS = "seqscan indexscan indexonlyscan bitmapscan sort incremental_sort hashagg hashjoin nestloop mergejoin".split()
OTHER_PLANS = [
    wire.query("SET LOCAL statement_timeout = '2s'; SET LOCAL plan_cache_mode = force_custom_plan"
               + "".join(f"; SET LOCAL enable_{method} = {method not in methods.split()}" for method in METHODS))
    for methods in ("indexscan indexonlyscan bitmapscan", "seqscan bitmapscan", "seqscan indexscan indexonlyscan",
                    "sort incremental_sort", "hashagg hashjoin", "nestloop mergejoin", "hashjoin mergejoin")]

CATALOG = re.compile(r"\b(from|join)\s+pg_", re.I)

UNORDERED_AGGREGATE = re.compile(r"^(?!.*order\s+by).*_agg\(", re.I | re.S)

Place = tuple[int, int, int]  # the numbers of a script, of a step and of an execution


class Difference(NamedTuple):
    script: int
    step: int
    execution: int
    expected: Answer
    found: Answer


def parts(step: Step, reply: bytes) -> list[bytes]:
    return (batch.unwrap(step, reply) + [b""] * len(step.executions))[:len(step.executions)]


class Judge:
    """Judges one test."""

    def __init__(self, scripts: list[Script], first: Replies, rules: Rules) -> None:
        self.scripts, self.first, self.rules = scripts, first, rules
        self.second: Replies = []
        self.suspected: defaultdict[tuple[int, int], set[int]] = defaultdict(set)
        self.by_other_plans: dict[Place, list[bytes]] = {}

    def suspects(self, ours: Replies, counts: Counter[str]) -> list[Difference]:
        found: list[Difference] = []
        for number, script in enumerate(self.scripts):
            for position, (step, stock, reply) in enumerate(zip(script.steps, self.first[number], ours[number])):
                if stock is None or reply is None:
                    counts["left out: after a lost session"] += len(step.executions)
                elif stock == reply:
                    counts["the same"] += len(step.executions)
                else:
                    found += self.suspects_in(number, position, parts(step, stock), parts(step, reply), counts)
        return found

    def suspects_in(self, number: int, position: int, stock: list[bytes], ours: list[bytes],
                    counts: Counter[str]) -> Iterator[Difference]:
        for i, execution in enumerate(self.scripts[number].steps[position].executions):
            if stock[i] == ours[i] or answer(stock[i], True) == answer(ours[i], True):
                counts["the same"] += 1
                continue
            ordered = Statement(execution.text).is_ordered
            expected, found = answer(stock[i], ordered), answer(ours[i], ordered)
            if expected == found:
                counts["the same"] += 1
            elif (b"E", {"C": "54001"}) in expected:
                counts["left out: stock runs out of stack"] += 1  # another build may have room to go on
            elif not self.rules.may_compare(execution.text):
                counts["left out: volatile, or about the server"] += 1
            else:
                self.suspected[number, position].add(i)
                yield Difference(number, position, i, expected, found)

    def run_again(self, stock: Server, shared: bool) -> None:
        """With nothing to clear, what is rolled back is needed only for its marks on tables that later tests read."""
        scripts = self.scripts
        if not self.suspected and not shared:
            scripts = [Script(greeting, [step for step in steps if not step.batch]) for greeting, steps in scripts]
        self.second = follow(stock, scripts, self.suspected, self.try_other_plans).replies

    def try_other_plans(self, stock: wire.Connection, number: int, position: int, reply: bytes) -> None:
        step = self.scripts[number].steps[position]
        first, second = parts(step, self.first[number][position] or b""), parts(step, reply)
        for i in sorted(self.suspected[number, position]):
            if step.wrapping and stock.status != b"E" and answer(first[i], False) == answer(second[i], False):
                request = step.executions[i].request
                trial = batch.wrap([Execution(settings + request, "") for settings in OTHER_PLANS], step.wrapping)
                replies = batch.unwrap(trial, stock.exchange([trial.request], 300)[0])
                self.by_other_plans[number, position, i] = [reply.partition(b"Z\0\0\0\5T")[2] for reply in replies]

    def verdict(self, suspect: Difference) -> str:
        step = self.scripts[suspect.script].steps[suspect.step]
        if (reply := self.second[suspect.script][suspect.step]) is None:
            return "left out: after a lost session"
        ordered = Statement(step.executions[suspect.execution].text).is_ordered
        again = answer(parts(step, reply)[suspect.execution], ordered)
        if again == suspect.found:
            return "the same"
        if again != suspect.expected:
            return "left out: stock does not repeat them"
        for other in (answer(reply, ordered) for reply in self.by_other_plans.get(suspect[:3], ())):
            # Where rows tie in the sort, there are more valid orders than we can have plans for.
            if other == suspect.found or (other != again and same_but_for_order(other, again)
                                          and same_but_for_order(suspect.found, again)):
                return "the same as stock's by another plan"
        # No setting makes stock swap the sides of a join, as a remembered plan may.
        if UNORDERED_AGGREGATE.search(step.executions[suspect.execution].text) and are_anagrams(again, suspect.found):
            return "the same but for the order within an aggregate"
        return "different"

    def follows_placement(self, suspect: Difference) -> bool:
        """A reused process may put a row elsewhere than a new one would.

        All sessions add rows to the catalogs, so there that changes the order of ties, and which row fails first.
        It also changes the order in which REINDEX SCHEMA gives out the numbers of files.
        """
        text = self.scripts[suspect.script].steps[suspect.step].executions[suspect.execution].text
        without_numbers = without_oids if "relfilenode" in text else without_toast_numbers
        return bool(CATALOG.search(text)) and same_but_for_order(*map(without_numbers, suspect[3:]))

    def convict(self, suspects: list[Difference], counts: Counter[str], reuses: bool = False) -> list[Difference]:
        verdicts = [self.verdict(suspect) for suspect in suspects]
        for i, suspect in enumerate(suspects):
            if verdicts[i] == "different" and reuses and self.follows_placement(suspect):
                verdicts[i] = "the same but for the places of rows in the catalogs"
        counts.update(verdicts)
        return [suspect for suspect, verdict in zip(suspects, verdicts) if verdict == "different"]


def are_anagrams(one: Answer, other: Answer) -> bool:
    """Whether they differ only in the order of the bytes within each row."""
    first, second = ([(kind, sorted(content) if kind == b"D" and isinstance(content, bytes) else content)
                      for kind, content in reply] for reply in (one, other))
    return first == second


def without_toast_numbers(reply: Answer) -> Answer:
    return [(kind, re.sub(r"pg_toast_\d+", "pg_toast", repr(content)) if kind == b"E" else content)
            for kind, content in reply]


def without_oids(reply: Answer) -> Answer:
    return [(kind, re.sub(r"\d{5,}", "", repr(content))) for kind, content in reply]


def same_but_for_order(one: Answer, other: Answer) -> bool:
    return Counter(map(repr, one)) == Counter(map(repr, other))
