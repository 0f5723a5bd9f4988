"""Replays PostgreSQL's own statements on stock and on Abreast, each often enough to be learned, and compares them."""
import argparse
import os
import pickle
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from .record import recording_in
from .reuse import Subject, compile_library
from .run import CARRIED, COUNTERS, REUSED, Job, Outcome, run
from .script import Recording
from .server import make_template


def folder(name: str) -> Path:
    if not Path(name).is_dir():
        raise argparse.ArgumentTypeError(f"{name} is not a folder")
    return Path(name).absolute()


def listing(counts: Counter[str]) -> str:
    return "".join(f"\n#   {count:9,} {name}" for name, count in sorted(counts.items()))


def summarise(subjects: list[Subject], outcomes: list[Outcome], whole: bool) -> bool:
    """Prints the totals, and a last line like that of pg_regress."""
    passed, failed = sum(outcome.passed for outcome in outcomes), sum(outcome.failed for outcome in outcomes)
    print("# Sent to each server:" + listing(sum((outcome.sent for outcome in outcomes), Counter())))
    compared: defaultdict[str, Counter[str]] = defaultdict(Counter)
    served: defaultdict[str, Counter[str]] = defaultdict(lambda: Counter(dict.fromkeys(COUNTERS, 0)))
    for outcome in outcomes:
        for name in outcome.compared:
            compared[name].update(outcome.compared[name])
            served[name].update(outcome.served.get(name, {}))
    for subject in subjects:
        name = subject.name
        print(f"# Replies of {name}:{listing(compared[name])}\n# Served by {name}:{listing(served[name])}")
        # A few tests by themselves need not reach every cache.
        expected = dict.fromkeys(COUNTERS, True) | dict.fromkeys((REUSED, *CARRIED.values()), subject.reuses)
        for counter, is_expected in expected.items() if whole else ():
            if bool(served[name][counter]) == is_expected:
                passed += 1
            else:
                failed += 1
                print(f"not ok - {name} counted {served[name][counter] or 'no'} {counter}")
    print(f"# {failed} of {passed + failed} tests failed." if failed else f"# All {passed} tests passed.")
    return not failed


def main() -> int:
    parser = argparse.ArgumentParser(prog="replay", description=__doc__)
    parser.add_argument("--stock", type=folder, required=True, help="the installation of stock PostgreSQL")
    parser.add_argument("--builds", type=folder, required=True, nargs="+", help="installations of Abreast")
    parser.add_argument("--reuse", choices=("yes", "no"), nargs="+", default=["yes"],
                        help="whether a process serves several sessions; each build gets a server for each word")
    parser.add_argument("--source", type=folder, required=True, help="PostgreSQL's source")
    parser.add_argument("--regress", type=folder, required=True, help="where stock's pg_regress and regress.so are")
    parser.add_argument("--output", type=folder, required=True, help="for the recording, and the scripts that failed")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--tests", nargs="*", default=[], help="only these, such as join, contrib/hstore or nulls")
    parser.add_argument("--share", type=int, default=100, help="only this percentage of the tests, picked by the seed")
    parser.add_argument("--protocols", type=int, choices=(1, 2, 3), default=1, help="how many for each statement")
    options = parser.parse_args()
    if not 0 < options.share <= 100:
        parser.error("the share must be from 1 to 100")

    began = time.monotonic()
    # A thread that writes a script must not keep those that feed the servers waiting.
    sys.setswitchinterval(0.001)
    with tempfile.TemporaryDirectory(prefix="replay.") as name:
        scratch = Path(name)
        template = scratch / "template"
        make_template(options.stock, template)
        path = recording_in(options.output, options.stock, options.source, options.regress, template, scratch)
        recording: Recording = pickle.loads(path.read_bytes())
        known = {test.name for tests in recording.suites.values() for test in tests}
        if unknown := set(options.tests) - known:
            parser.error(f"there is no test named {', '.join(sorted(unknown))}")
        for build in options.builds:
            compile_library(build, scratch)
        subjects = [Subject(build, word == "yes") for build in options.builds for word in dict.fromkeys(options.reuse)]
        jobs = [Job(suite, seed, options.stock, subjects, options.tests, options.share, options.protocols, path,
                    template, scratch, options.output)
                for suite in recording.suites for seed in dict.fromkeys(options.seeds)]
        outcomes = []
        with ProcessPoolExecutor(max(2, (os.cpu_count() or 1) // 2)) as pool:
            for job, outcome in zip(jobs, pool.map(run, jobs)):
                outcomes.append(outcome)
                print(f"# {job.suite} with seed {job.seed}: {outcome.failed} of {outcome.passed + outcome.failed} "
                      f"failed, after {time.monotonic() - began:.0f} s", flush=True)
    return 0 if summarise(subjects, outcomes, whole=not options.tests) else 1


if __name__ == "__main__":
    sys.exit(main())
