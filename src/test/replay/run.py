"""Replays one suite with one seed: on stock, on each build of Abreast, and on stock again.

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
from .rules import Rules
from .script import Recording, Replies, Script, Test
from .server import Server

COUNTERS = ("plan_cache_entries bounded_hits", "plan_cache_entries estimate_hits", "plan_cache_entries analysis_hits",
            "plan_cache_entries partition_hits", "plan_cache_entries shortcuts",
            "executor_reuse hits", "executor_reuse write_hits", "parked_backends reused")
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
    builds: list[Path]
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
                    if name in COUNTERS or count and name.startswith("parked_backends exited")})


def follow_leader(server: Server, test: Test, led: "Future[Led]", served: Counter[str]) -> Played:
    if test.name != visits.NAME:
        return follow(server, led.result()[0])
    before = counters_of(server)
    played = follow(server, led.result()[0])
    gained = counters_of(server) - before
    served.update({label: gained[name] for name, label in CARRIED.items()})
    return played


def check_ledger(job: Job, build: Path, server: Server, outcome: Outcome) -> None:
    verdict = judge_cluster(server.folder)
    outcome.served[build.name]["reused sessions under the ledger"] = verdict.reused
    if complaints := verdict.complaints():
        outcome.failed += 1
        print(f"not ok - the ledger on {build.name} with seed {job.seed}", *complaints, sep="\n    ", flush=True)
    else:
        outcome.passed += 1
        print(f"ok {outcome.passed} - the ledger on {build.name} with seed {job.seed}", flush=True)


def announce(job: Job, test: Test, build: Path, scripts: list[Script], failures: list[Crash | Difference],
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
    lines.append(f"To run it again: make check-replay SEED={job.seed} TESTS={test.name} BUILDS={build.name} "
                 f"PROTOCOLS={job.protocols}")
    text = f"not ok - {test.name} on {build.name} with seed {job.seed}\n" + textwrap.indent("\n".join(lines), "    ")
    print(wire.encode(text).decode(errors="backslashreplace"), flush=True)


def run(job: Job) -> Outcome:
    recording: Recording = pickle.loads(job.recording.read_bytes())
    tests = select(job, recording.suites[job.suite])
    rules = Rules(recording)
    outcome = Outcome(compared={build.name: Counter() for build in job.builds},
                      served={build.name: Counter() for build in job.builds})
    if not tests:
        return outcome
    with ExitStack() as stack:
        servers, threads = [], []
        for number, installation in enumerate((job.stock, *job.builds, job.stock)):
            threads.append(stack.enter_context(ThreadPoolExecutor(1)))
            settings = reuse.settings(installation, job.scratch) if 0 < number <= len(job.builds) else []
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
            pending.append((test, led, [thread.submit(follow_leader, server, test, led, outcome.served[build.name])
                                        for build, server, thread in zip(job.builds, servers[1:], threads[1:])]))

        crashed: set[Path] = set()
        while pending:
            test, led, following = pending.pop(0)
            judge = Judge(*led.result(), rules)
            played = {build: future.result() for build, future in zip(job.builds, following)}
            suspects = {build: judge.suspects(played[build].replies, outcome.compared[build.name]) for build in played}
            judge.run_again(servers[-1], test.shared)
            for build in job.builds:
                failures: list[Crash | Difference] = [
                    *played[build].crashes, *judge.convict(suspects[build], outcome.compared[build.name])]
                if failures:
                    announce(job, test, build, judge.scripts, failures, build in crashed)
                if played[build].crashes:
                    crashed.add(build)
                outcome.failed += bool(failures)
                outcome.passed += not failures
                if not failures:
                    print(f"ok {outcome.passed} - {test.name} on {build.name} with seed {job.seed}", flush=True)
        for build, server in zip(job.builds, servers[1:]):
            outcome.served[build.name].update(served_by(server))
            if reuse.library_of(build, job.scratch).exists():
                check_ledger(job, build, server, outcome)
        outcome.sent = leader.counts
    return outcome
