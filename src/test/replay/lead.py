"""Writes the script of a test, while it tries every step on a stock server.

Only here does anything depend on time.  What is slow, or fails every time, is given up, and the other servers are then
all sent the same bytes.
"""
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from . import batch, rules, wire
from .proxy import ERROR
from .script import Execution, Recorded, Replies, Script, Session, Step, Test
from .server import Server
from .statement import Statement
from .vary import Varier

# A text gets a plan at about its 12th execution, and an executor at its 15th.  A prepared statement that keeps to
# custom plans needs up to 26.
LEARNING = 15
REPEATS = {"simple": 22, "unnamed": 22, "prepared": 32}
PROBES = 3  # the executions that are sent first, to see whether the rest are worth it

SLOW = 0.010  # seconds of processor time for one execution
BUDGET = 0.006  # a statement that has taken this much is not repeated by a further protocol
TIMEOUT = wire.query("SET statement_timeout = 150"), wire.query("RESET statement_timeout")
LARGE = 100_000  # bytes of one reply
PER_SHAPE = 2  # how many statements of a test are repeated, of those that differ only in their literals

MAY_BE_QUERY = re.compile(r"(?:\s|\(|--.*\n|/\*(?s:.*?)\*/)*(select|values|table|with|execute|insert|update|delete|merge)",
                          re.I)
PSQL_QUERY = re.compile(r"SELECT (?s:.*)FROM pg_catalog\.")


class Form(NamedTuple):
    """One way to send a statement."""
    statement: Statement
    protocol: str
    name: str
    parameters: list[int]
    returning: bool

    def parse(self, values: list[str]) -> bytes:
        types = [self.statement.literals[i].type() for i in self.parameters]
        return wire.parse(self.name, self.statement.spell(values, self.parameters, self.returning), types)

    def execution(self, values: list[str], null: int = -1, binary: bool = False) -> Execution:
        if self.protocol == "simple":
            request = wire.query(self.statement.spell(values, (), self.returning))
        else:
            request = wire.execute(self.name, [None if i == null else values[i] for i in self.parameters], binary)
            if self.protocol == "unnamed":
                request = self.parse(values) + request
        return Execution(request, self.statement.text)


class Leader:
    def __init__(self, server: Server, limits: rules.Rules, seed: int) -> None:
        self.server, self.rules, self.seed = server, limits, seed
        self.counts: Counter[str] = Counter()
        self.psql_shapes: set[object] = set()
        self.connection: wire.Connection | None = None
        self.steps: list[Step] = []
        self.replies: list[bytes | None] = []
        self.neighbours: list[list[Execution]] = []  # for the last statements, executions that were served
        self.names = 0

    def play(self, test: Test, repeat: bool) -> tuple[list[Script], Replies]:
        scripts, replies = [], []
        for number, session in enumerate(test.sessions):
            self.steps, self.replies, self.neighbours = [], [], []
            try:
                self.connection = wire.Connection(self.server.folder, session.greeting)
            except wire.Refused:
                continue
            self.play_session(session, f"{self.seed} {test.name} {number}", repeat)
            if self.connection:
                self.connection.close()
            scripts.append(Script(session.greeting, self.steps))
            replies.append(self.replies)
        return scripts, replies

    def play_session(self, session: Session, seed: str, repeat: bool) -> None:
        statements = {i: statement for i, recorded in enumerate(session.statements)
                      if repeat and (statement := self.candidate(recorded))}
        shapes = defaultdict(list)
        for i, statement in statements.items():
            shapes[statement.shape].append(i)
        # The first of a shape is always repeated, so that the others find it learned.
        rng = random.Random(seed)
        chosen = {i for first, *others in shapes.values()
                  for i in (first, *rng.sample(others, min(len(others) // 3, PER_SHAPE - 1)))}
        self.send(Step(batch.SEED, [Execution(batch.SEED, "")], False))
        for i, recorded in enumerate(session.statements):
            if PSQL_QUERY.match(recorded.text):
                # psql describes every object with the same few queries, and they change nothing.
                if i not in chosen or statements[i].shape in self.psql_shapes:
                    continue
                self.psql_shapes.add(statements[i].shape)
            if i in chosen and self.connection and self.connection.status != b"E":
                siblings = [statements[j] for j in shapes[statements[i].shape]]
                grow = rules.may_grow(recorded.text)
                self.repeat(Varier(statements[i], siblings, random.Random(f"{seed} {i}"), grow), bool(recorded.error))
            elif i in statements:
                self.counts["sent once: like another"] += 1
            self.counts["statements"] += 1
            # If a COPY that failed when it was recorded now waits for data, this ends it.  It is ignored otherwise.
            request = recorded.request + (wire.message(b"c") if recorded.error else b"")
            self.send(Step(request, [Execution(request, recorded.text)], False))

    def candidate(self, recorded: Recorded) -> Statement | None:
        if recorded.request[:1] != b"Q" or not MAY_BE_QUERY.match(recorded.text):
            return None
        if not (statement := Statement(recorded.text)).is_query_or_write():
            return None
        if not self.rules.may_repeat(recorded.text):
            self.counts["sent once: side effects"] += 1
        elif rules.fails_whatever_the_values(recorded.error):
            self.counts["sent once: invalid"] += 1
        elif recorded.seconds > SLOW:
            self.counts["sent once: slow"] += 1
        else:
            return statement
        return None

    def exchange(self, requests: list[bytes], patience: float, nap: float = 0) -> list[bytes] | None:
        if self.connection:
            try:
                return self.connection.exchange(requests, patience, nap)
            except wire.Lost as lost:
                reason = self.server.recover(self.connection, lost)
                print(f"# stock itself lost a session, whose other statements are not repeated: {reason}", flush=True)
                self.counts["sessions that stock lost"] += 1
                self.connection = None
        return None

    def send(self, step: Step) -> None:
        replies = self.exchange([step.request], 300)
        self.steps.append(step)
        self.replies.append(replies[0] if replies else None)

    def try_batch(self, executions: list[Execution], wrapping: batch.Wrapping) -> list[str] | None:
        """Returns the SQLSTATE of each execution, or None if one had to be dropped from the script."""
        step = batch.wrap(executions, wrapping)
        replies = self.exchange([TIMEOUT[0], step.request, TIMEOUT[1]], 20, len(executions) * 2e-5)
        if not replies:
            return None
        parts = batch.unwrap(step, replies[1])
        errors = [error[1].decode() if (error := ERROR.search(part)) else "" for part in parts]
        if len(parts) != len(executions) or "57014" in errors or max(map(len, parts)) > LARGE:
            self.counts["batches given up: slow or large"] += 1
            if len(parts) == len(executions) and "57014" not in errors and len(replies[1]) < 10 * LARGE:
                self.keep(step, replies[1])
            elif len(parts) == len(executions):
                kept = [i for i, part in enumerate(parts) if errors[i] != "57014" and len(part) <= LARGE]
                self.keep(batch.wrap([executions[i] for i in kept], wrapping), batch.join([parts[i] for i in kept]))
            return None
        self.keep(step, replies[1])
        return errors

    def keep(self, step: Step, reply: bytes) -> None:
        self.steps.append(step)
        self.replies.append(reply)
        self.counts["executions"] += len(step.executions)

    def forms(self, statement: Statement, protocol: str, rng: random.Random) -> Iterator[Form]:
        """The ways to send a statement by a protocol, from the best to the most likely to be valid."""
        name = f"replay{self.names % 4}" if protocol == "prepared" else ""
        returning = statement.is_write and "returning" not in statement.words and rng.random() < 0.85
        every = [i for i, literal in enumerate(statement.literals) if literal.may_be_parameter and protocol != "simple"]
        if len(every) > 1 and rng.random() < 0.2:
            every = sorted(rng.sample(every, len(every) // 2))
        numbers = [i for i in every if not statement.literals[i].is_string]
        tried = []
        for choice in ((every, returning), (every, False), (numbers, returning), ([], False)):
            if choice not in tried:
                tried.append(choice)
                yield Form(statement, protocol, name, *choice)

    def repeat(self, varier: Varier, failed: bool) -> None:
        assert self.connection
        statement, rng, pid = varier.statement, varier.rng, self.connection.pid
        in_transaction = self.connection.status == b"T"
        protocols = ["simple"] if statement.first_word == "execute" else rng.sample(list(REPEATS), 3)
        if rng.random() < 0.3:
            protocols.sort(key=lambda protocol: protocol != "simple")
        self.names += 1
        self.counts["repeated"] += 1
        served: list[Execution] = []
        began = wire.processor_time(pid)
        for protocol in protocols:
            wrapping = (batch.IN_TRANSACTION if in_transaction else
                        rng.choice((batch.WITH_SAVEPOINT, batch.WITH_TRANSACTIONS)))
            if not self.repeat_by(protocol, varier, wrapping, failed, served):
                break
            self.counts[protocol] += 1
            if wire.processor_time(pid) - began > BUDGET:
                break
        self.neighbours = [*self.neighbours[-1:], served]

    def repeat_by(self, protocol: str, varier: Varier, wrapping: batch.Wrapping, failed: bool,
                  served: list[Execution]) -> bool:
        """Returns whether the statement is worth sending again.  Adds to served some executions that succeeded."""
        statement, rng = varier.statement, varier.rng
        tried = [*(varier.values(learning=True) for _ in range(PROBES - 1)), statement.values]
        for form in self.forms(statement, protocol, rng):
            probes = [form.execution(values) for values in tried]
            if protocol == "prepared":
                prepare = wire.close(form.name) + form.parse(statement.values)
                probes[0] = Execution(prepare + probes[0].request, statement.text)
            if (errors := self.try_batch(probes, wrapping)) is None:
                return False
            if not errors[-1] or failed and not rules.fails_whatever_the_values(errors[-1]) and errors[-1] != "26000":
                break
        else:
            return False
        if all(errors) and not statement.literals:
            return False

        # The more of the varied values have failed, the more often one of those that have not is sent again.
        valid = [values for values, error in zip(tried, errors) if not error] or [statement.values]
        boldness = (0.3, 0.3, 0.6, 0.85)[errors.count("")]
        neighbours = [execution for executions in self.neighbours for execution in executions]
        count = REPEATS[protocol]
        executions, own = [], []
        for number in range(PROBES, count):
            learning = number < LEARNING
            if number in (count - 4, count - 1):
                values = statement.values
            else:
                values = varier.values(learning) if not learning or rng.random() < boldness else rng.choice(valid)
            null = rng.choice(form.parameters) if form.parameters and rng.random() < (0.03 if learning else 0.15) else -1
            own.append(len(executions))
            executions.append(form.execution(values, null, binary=not learning and rng.random() < 0.1))
            if neighbours and number in (count - 6, count - 4, count - 2):
                executions.append(rng.choice(neighbours))
        if (errors := self.try_batch(executions, wrapping)) is None:
            return False
        served += [executions[i] for i in own[-5:] if not errors[i]]
        return True
