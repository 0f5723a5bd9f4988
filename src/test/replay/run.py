"""Replays one suite with one seed: on stock, on each server of Abreast, and on stock again.

Each server has a thread, and takes a test as soon as the one before it has finished that test.  The second run of
stock comes last, so that a clock which has moved between stock and Abreast has also moved between the two of stock.
"""
import json
import pickle
import random
import textwrap
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ledger.judge import judge_cluster

from . import report, reuse, visits, wire
from .follow import Crash, Played, follow
from .judge import Difference, Judge
from .lead import Leader
from .reuse import Subject
from .rules import Rules
from .script import Recording, Replies, Script, Test
from .server import Server

COUNTERS = ("plan_cache_entries bounded_hits", "plan_cache_entries estimate_hits", "plan_cache_entries analysis_hits",
            "plan_cache_entries partition_hits", "plan_cache_entries shortcuts",
            "executor_reuse hits", "executor_reuse write_hits", "direct_lookups hits")
REUSED = "parked_backends reused"
# The hits in the test "visits", which come only from what earlier sessions have learned.
CARRIED = {"plan_cache_entries hits": "plans from earlier sessions",
           "executor_reuse hits": "executors from earlier sessions"}
OWN_TESTS = ("nulls", "modifiers", "counts", "logged", "bodies", "sites", "visits")  # these are in every share
MOST_SHOWN = 5  # failures of one test

Led = tuple[list[Script], Replies]


@dataclass
class Job:
    suite: str
    seed: int
    stock: Path
    subjects: list[Subject]
    names: list[str]  # of the tests to repeat, if not all
    share: int  # the percentage of the tests to repeat
    protocols: int  # by how many each statement is sent
    recording: Path
    template: Path
    scratch: Path
    output: Path


@dataclass
class Outcome:
    passed: int = 0
    failed: int = 0
    sent: Counter[str] = field(default_factory=Counter)
    compared: dict[str, Counter[str]] = field(default_factory=dict)
    served: dict[str, Counter[str]] = field(default_factory=dict)


def select(job: Job, tests: list[Test]) -> list[tuple[Test, int]]:
    """The tests to send, and by how many protocols the statements of each are repeated."""
    names = job.names or [test.name for test in tests if test.name in OWN_TESTS
                          or random.Random(f"{job.seed} {test.name}").randrange(100) < job.share]
    last = max((i for i, test in enumerate(tests) if test.name in names), default=-1)
    # The first two are short, and what they test differs from one protocol to another.  The last repeats itself.
    protocols = {"modifiers": 3, "logged": 3, visits.NAME: 0}
    return [(test, protocols.get(test.name, job.protocols) if test.name in names else 0)
            for test in tests[:last + 1] if test.shared or test.name in names]


def counters_of(server: Server) -> Counter[str]:
    """This makes no extension, which would use up oids."""
    connection = server.connect()
    try:
        rows = json.loads(connection.rows("LOAD 'abreast'; SHOW abreast.counters")[0][0])
        return Counter({f"{row['mechanism']} {row['counter']}": row["server"] for row in rows})
    finally:
        connection.close()


def served_by(server: Server) -> Counter[str]:
    """This also says why other processes did not park."""
    return Counter({name: count for name, count in counters_of(server).items()
                    if name in (*COUNTERS, REUSED) or count and name.startswith("parked_backends exited")})


def follow_leader(server: Server, test: Test, led: "Future[Led]", served: Counter[str]) -> Played:
    if test.name != visits.NAME:
        return follow(server, led.result()[0])
    before = counters_of(server)
    played = follow(server, led.result()[0])
    gained = counters_of(server) - before
    served.update({label: gained[name] for name, label in CARRIED.items()})
    return played


def check_ledger(job: Job, subject: Subject, server: Server, outcome: Outcome) -> None:
    verdict = judge_cluster(server.folder)
    outcome.served[subject.name]["reused sessions under the ledger"] = verdict.reused
    if complaints := verdict.complaints():
        outcome.failed += 1
        print(f"not ok - the ledger on {subject.name} with seed {job.seed}", *complaints, sep="\n    ", flush=True)
    else:
        outcome.passed += 1
        print(f"ok {outcome.passed} - the ledger on {subject.name} with seed {job.seed}", flush=True)


def announce(job: Job, test: Test, subject: Subject, scripts: list[Script], failures: list[Crash | Difference],
             crashed: bool) -> None:
    path = job.output / f"{test.name.replace('/', '_')}.{job.seed}.sql"
    path.write_bytes(wire.encode(report.transcript(scripts)))
    # A statement's first failure stands for its others.
    distinct: dict[object, Crash | Difference] = {}
    for failure in failures:
        executions = scripts[failure.script].steps[failure.step].executions[failure.execution:]
        distinct.setdefault(executions[0].text if executions else None, failure)
    lines = [report.describe(scripts, failure) + "\n" for failure in list(distinct.values())[:MOST_SHOWN]]
    if len(distinct) > MOST_SHOWN:
        lines.append(f"{len(distinct) - MOST_SHOWN} more statements failed.")
    if crashed:
        lines.append("The server crashed in an earlier test, which may have left its data different.")
    lines.append(f"All that was sent is in {path}.")
    lines.append(f"To run it again: make check-replay SEED={job.seed} TESTS={test.name} BUILDS={subject.build.name} "
                 f"REUSE={'yes' if subject.reuses else 'no'} PROTOCOLS={job.protocols}")
    text = f"not ok - {test.name} on {subject.name} with seed {job.seed}\n" + textwrap.indent("\n".join(lines), "    ")
    print(wire.encode(text).decode(errors="backslashreplace"), flush=True)


def run(job: Job) -> Outcome:
    recording: Recording = pickle.loads(job.recording.read_bytes())
    tests = select(job, recording.suites[job.suite])
    rules = Rules(recording)
    outcome = Outcome(compared={subject.name: Counter() for subject in job.subjects},
                      served={subject.name: Counter() for subject in job.subjects})
    if not tests:
        return outcome
    with ExitStack() as stack:
        servers, threads = [], []
        stock: tuple[Path, list[str]] = (job.stock, [])
        ours = [(subject.build, reuse.settings(subject, job.scratch)) for subject in job.subjects]
        for number, (installation, settings) in enumerate([stock, *ours, stock]):
            threads.append(stack.enter_context(ThreadPoolExecutor(1)))
            folder = job.scratch / f"{job.suite}.{job.seed}.{number}"
            servers.append(Server(installation, job.template, folder, settings))
            stack.callback(servers[-1].stop)
            stack.callback(threads[-1].shutdown, wait=False, cancel_futures=True)
        for server in servers:
            server.connect().close()

        leader = Leader(servers[0], rules, job.seed)
        pending = []
        for test, protocols in tests:
            led = threads[0].submit(leader.play, test, protocols)
            following = [thread.submit(follow_leader, server, test, led, outcome.served[subject.name])
                         for subject, server, thread in zip(job.subjects, servers[1:], threads[1:])]
            pending.append((test, led, following))

        crashed: set[Subject] = set()
        while pending:
            test, led, following = pending.pop(0)
            judge = Judge(*led.result(), rules)
            played = {subject: future.result() for subject, future in zip(job.subjects, following)}
            suspects = {subject: judge.suspects(played[subject].replies, outcome.compared[subject.name])
                        for subject in played}
            judge.run_again(servers[-1], test.shared)
            for subject in job.subjects:
                convicted = judge.convict(suspects[subject], outcome.compared[subject.name], subject.reuses)
                failures: list[Crash | Difference] = [*played[subject].crashes, *convicted]
                if failures:
                    announce(job, test, subject, judge.scripts, failures, subject in crashed)
                if played[subject].crashes:
                    crashed.add(subject)
                outcome.failed += bool(failures)
                outcome.passed += not failures
                if not failures:
                    print(f"ok {outcome.passed} - {test.name} on {subject.name} with seed {job.seed}", flush=True)
        for subject, server in zip(job.subjects, servers[1:]):
            outcome.served[subject.name].update(served_by(server))
            if reuse.is_under_ledger(subject, job.scratch):
                check_ledger(job, subject, server, outcome)
        outcome.sent = leader.counts
    return outcome
