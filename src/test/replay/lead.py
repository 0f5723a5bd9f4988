"""Writes the script of a test, while it tries every step on a stock server.

Only here does anything depend on time.  What is slow, or fails every time, is given up, and the other servers are then
all sent the same bytes.
"""
import random
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import batch, rules, wire
from .proxy import ERROR
from .script import Execution, Recorded, Replies, Script, Session, Step, Test, Wrapping
from .server import Server
from .statement import QUERIES, WRITES, Statement
from .vary import Varier

# A text gets a plan at about its 12th execution, and an executor at its 15th.  A prepared statement that keeps to
# custom plans needs up to 26.
LEARNING = 15
REPEATS = {"simple": 22, "unnamed": 22, "prepared": 30}
PROBES = 3  # the executions that are sent first, to see whether the rest are worth it

SLOW = 0.003  # seconds of processor time for one execution
DISPENSABLE = 0.050  # a read, an index or a DO block that takes this long is not sent at all, unless others need it
TIMEOUT = wire.query("SET statement_timeout = 150"), wire.query("RESET statement_timeout")
CANCELLED, NOT_PREPARED = "57014", "26000"
LARGE = 50_000  # bytes of one reply
PER_SHAPE = 2  # how many statements of a test are repeated, of those that differ only in their literals

MAY_BE_QUERY = re.compile(rf"(?:[\s(]|--.*\n|/\*(?s:.*?)\*/)*(?:{'|'.join(QUERIES | WRITES)})", re.I)
MAY_BE_DROPPED = re.compile(r"select|explain|create index|do\b", re.I)
EXPLAIN = re.compile(r"explain\s*(?:\([\w\s,]*\)|analyze|verbose)?\s*", re.I)
PSQL_QUERY = re.compile(r"SELECT (?s:.*)FROM pg_catalog\.")

# For each status of a transaction in which statements can run.
WRAPPINGS = {b"I": (batch.WITH_SAVEPOINT, batch.WITH_TRANSACTIONS), b"T": (batch.IN_TRANSACTION,)}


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
        return Execution(batch.seeded(request, self.statement.text), self.statement.text)


class Leader:
    def __init__(self, server: Server, limits: rules.Rules, seed: int) -> None:
        self.server, self.rules, self.seed = server, limits, seed
        self.protocols = 0
        self.counts: Counter[str] = Counter()
        self.psql_shapes: set[object] = set()
        self.connection: wire.Connection | None = None
        self.steps: list[Step] = []
        self.replies: list[bytes | None] = []
        self.neighbours: list[list[Execution]] = []  # for the last statements, executions that were served
        self.names = 0

    def play(self, test: Test, protocols: int) -> tuple[list[Script], Replies]:
        """Repeats each statement by so many protocols, which may be none."""
        self.protocols = protocols
        scripts, replies = [], []
        for number, session in enumerate(test.sessions):
            self.steps, self.replies, self.neighbours = [], [], []
            try:
                self.connection = wire.Connection(self.server.folder, session.greeting)
            except wire.Refused:
                continue
            self.play_session(session, f"{self.seed} {test.name} {number}", test.shared)
            if self.connection:
                self.connection.close()
            scripts.append(Script(session.greeting, self.steps))
            replies.append(self.replies)
        return scripts, replies

    def play_session(self, session: Session, seed: str, shared: bool) -> None:
        statements = {i: statement for i, recorded in enumerate(session.statements)
                      if self.protocols and (statement := self.candidate(recorded))}
        shapes = defaultdict(list)
        for i, statement in statements.items():
            shapes[statement.shape].append(i)
        # The first of a shape is always repeated, so that the others find it learned.
        rng = random.Random(seed)
        chosen = {i for first, *others in shapes.values()
                  for i in (first, *rng.sample(others, min(len(others) // 3, PER_SHAPE - 1)))}
        self.send(Step(batch.SEED, [Execution(batch.SEED, "")], False))
        for i, recorded in enumerate(session.statements):
            if recorded.seconds > DISPENSABLE and not shared and MAY_BE_DROPPED.match(recorded.text):
                self.counts["not sent: very slow"] += 1
                continue
            if rules.RECORDED_SCHEMA.search(recorded.text):
                self.counts["not sent: names a temporary schema"] += 1
                continue
            if PSQL_QUERY.match(recorded.text):
                # psql describes every object with the same few queries, and they change nothing.
                if i not in chosen or statements[i].shape in self.psql_shapes:
                    self.counts["not sent: psql's own, like another"] += 1
                    continue
                self.psql_shapes.add(statements[i].shape)
            wrapping = WRAPPINGS.get(self.connection.status) if self.connection else None
            if i in chosen and wrapping:
                siblings = [statements[j] for j in shapes[statements[i].shape]]
                varier = Varier(statements[i], siblings, random.Random(f"{seed} {i}"), rules.may_grow(recorded.text))
                self.repeat(varier, wrapping, bool(recorded.error), zlib.crc32(recorded.request) + self.seed)
            elif i in statements:
                self.counts["sent once: like another"] += 1
            self.counts["statements"] += 1
            # If a COPY that failed when it was recorded now waits for data, this ends it.  It is ignored otherwise.
            request = batch.seeded(recorded.request, recorded.text) + (wire.message(b"c") if recorded.error else b"")
            again = wrapping[0] if wrapping and i in statements and not statements[i].is_write else None
            self.send(Step(request, [Execution(request, recorded.text)], False, again))

    def candidate(self, recorded: Recorded) -> Statement | None:
        """Many of the planner's special cases are only ever explained, so what EXPLAIN is given is repeated too."""
        text = recorded.text[explain.end():] if (explain := EXPLAIN.match(recorded.text)) else recorded.text
        if recorded.request[:1] != b"Q" or not MAY_BE_QUERY.match(text):
            return None
        if not (statement := Statement(text)).is_query_or_write():
            return None
        if not self.rules.may_repeat(recorded.text):
            self.counts["sent once: side effects"] += 1
        elif rules.fails_whatever_the_values(recorded.error):
            self.counts["sent once: invalid"] += 1
        elif recorded.seconds > 5 * SLOW:  # it ran with cold caches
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

    def try_batch(self, executions: list[Execution], wrapping: Wrapping) -> list[str] | None:
        """Returns the SQLSTATE of each execution, or None if they were too slow or too large to go on with."""
        if not self.connection:
            return None
        step = batch.wrap(executions, wrapping)
        began = wire.processor_time(self.connection.pid)
        replies = self.exchange([TIMEOUT[0], step.request, TIMEOUT[1]], 20, len(executions) * 6e-5)
        if not replies:
            return None
        is_slow = wire.processor_time(self.connection.pid) - began > SLOW * len(executions)
        parts = batch.unwrap(step, replies[1])
        errors = [error[1].decode() if (error := ERROR.search(part)) else "" for part in parts]
        if len(parts) != len(executions):
            return None
        kept = [i for i, part in enumerate(parts) if errors[i] != CANCELLED and len(part) <= 10 * LARGE]
        if len(kept) < len(executions):
            self.keep(batch.wrap([executions[i] for i in kept], wrapping), batch.join([parts[i] for i in kept]))
            return None
        self.keep(step, replies[1])
        return None if is_slow or len(replies[1]) > LARGE * len(executions) else errors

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
        choices = [(every, returning), (every, False), (numbers, returning), (every[:0], False)]
        for number, choice in enumerate(choices):
            if choice not in choices[:number]:
                yield Form(statement, protocol, name, *choice)

    def repeat(self, varier: Varier, wrappings: Sequence[Wrapping], failed: bool, turn: int) -> None:
        """The protocols take turns, so that any three seeds in a row send every statement by each."""
        protocols = [list(REPEATS)[(turn + i) % 3] for i in range(self.protocols)]
        self.names += 1
        served: list[Execution] = []
        for protocol in ["simple"] if varier.statement.first_word == "execute" else protocols:
            whole = self.repeat_by(protocol, varier, varier.rng.choice(wrappings), failed, served)
            self.counts[f"repeated: {protocol}" if whole else "given up: invalid, slow or large"] += 1
        self.neighbours = [*self.neighbours[-1:], served]

    def repeat_by(self, protocol: str, varier: Varier, wrapping: Wrapping, failed: bool,
                  served: list[Execution]) -> bool:
        """Returns whether the statement is worth sending again.  Adds to served some executions that succeeded."""
        statement, rng = varier.statement, varier.rng
        tried = [varier.probe() for _ in range(PROBES - 1)]
        original = 0 if varier.from_zero else rng.randrange(PROBES)
        tried.insert(original, statement.values)
        for form in self.forms(statement, protocol, rng):
            probes = [form.execution(values) for values in tried]
            if protocol == "prepared":
                prepare = wire.close(form.name) + form.parse(statement.values)
                probes[0] = Execution(prepare + probes[0].request, statement.text)
            if (errors := self.try_batch(probes, wrapping)) is None:
                return False
            error = errors[original]
            if not error or failed and error != NOT_PREPARED and not rules.fails_whatever_the_values(error):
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
        executions: list[Execution] = []
        own = []
        for number in range(PROBES, count):
            learning = number < LEARNING
            if number in (count - 4, count - 1):
                values = statement.values
            else:
                values = varier.values(learning) if not learning or rng.random() < boldness else rng.choice(valid)
            has_null = form.parameters and rng.random() < (0.03 if learning else 0.15)
            null = rng.choice(form.parameters) if has_null else -1
            own.append(len(executions))
            executions.append(form.execution(values, null, binary=not learning and rng.random() < 0.1))
            if neighbours and number in (count - 6, count - 4, count - 2):
                executions.append(rng.choice(neighbours))
        if (errors := self.try_batch(executions, wrapping)) is None:
            return False
        served += [executions[i] for i in own[-5:] if not errors[i]]
        return True
