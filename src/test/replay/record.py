"""Records a serial run of PostgreSQL's suites on stock, and keeps the recording for later runs."""
import hashlib
import itertools
import os
import pickle
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from . import bodies, counts, logged, modifiers, nulls, sites, visits, wire
from .proxy import Proxy
from .script import Recording, Session, Test
from .server import Server

# The first makes the server connect elsewhere.  The second breaks the protocol on purpose.
LEFT_OUT = ("subscription", "psql_pipeline")

# The other modules reach other servers, name files and programs, need settings, or show the server's own state.
CONTRIB = ("bloom btree_gin btree_gist citext cube dict_int dict_xsyn earthdistance fuzzystrmatch hstore intarray isn "
           "lo ltree pg_trgm pgcrypto seg spi tablefunc tsm_system_rows unaccent").split()


def test_of(session: Session) -> str:
    name = re.search(rb"\0pg_regress/([^\0]+)", session.greeting)
    return name[1].decode() if name else "create_database"


class Recorder:
    def __init__(self, stock: Path, source: Path, regress: Path, template: Path, output: Path) -> None:
        self.stock, self.source, self.regress, self.output = stock, source, regress, output
        self.server = Server(stock, template, output / "data")
        self.proxy = Proxy(output, self.server.folder)

    def close(self) -> None:
        self.proxy.close()
        self.server.stop()

    def run(self, folder: Path, tests: list[str]) -> list[Session]:
        self.server.connect().close()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        run = subprocess.run(
            [self.regress / "pg_regress", f"--bindir={self.stock}/bin", f"--host={self.output}", "--port=5432",
             "--user=postgres", f"--inputdir={folder}", f"--outputdir={self.output}", f"--dlpath={self.regress}",
             *tests], cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        # Some tests show other plans while autovacuum is off.  That does no harm, since only their statements matter.
        if run.returncode not in (0, 1) or run.stdout.count("\nnot ok") > 1 + len(tests) // 2:
            raise RuntimeError(f"stock fails the tests in {folder}:\n{run.stdout}")
        sessions = self.proxy.take()
        for session in sessions:
            for statement in session.statements:
                # Each server writes its files in its own data directory, and yet all get the same text.
                if str(self.output) in statement.text and statement.request[:1] == b"Q":
                    old = wire.query(statement.text)
                    statement.text = statement.text.replace(str(self.output), "/proc/self/cwd")
                    statement.request = wire.query(statement.text) + statement.request[len(old):]
        return sessions

    def regression_tests(self) -> list[Test]:
        folder = self.source / "src/test/regress"
        lines = re.findall(r"^test:(.*)", (folder / "parallel_schedule").read_text(), re.M)
        names = [name for name in " ".join(lines).split() if name not in LEFT_OUT]
        later = names[names.index("sanity_check"):]
        return [Test(name, list(sessions), shared=name not in later)
                for name, sessions in itertools.groupby(self.run(folder, names), test_of)]

    def module_test(self, module: str) -> Test:
        folder = self.source / "contrib" / module
        makefile = (folder / "Makefile").read_text().replace("\\\n", " ")
        names = re.findall(r"^REGRESS = (.*)", makefile, re.M)[0].split()
        return Test(f"contrib/{module}", self.run(folder, [name for name in names if "$" not in name]))


def record(stock: Path, source: Path, regress: Path, template: Path, scratch: Path) -> Recording:
    with (closing(Recorder(stock, source, regress, template, scratch / "regress")) as one,
          closing(Recorder(stock, source, regress, template, scratch / "contrib")) as other,
          ThreadPoolExecutor(1) as thread):
        regression_tests = thread.submit(one.regression_tests)
        with closing(other.server.connect()) as catalog:
            volatile = [row[0] for row in catalog.rows("SELECT DISTINCT proname FROM pg_proc WHERE provolatile = 'v'")]
            calls = nulls.make_test(catalog)
        modules = [module for module in CONTRIB if module == "spi" or any(stock.glob(f"share/**/{module}.control"))]
        others = [*map(other.module_test, modules), calls, modifiers.make_test(), counts.make_test(),
                  logged.make_test(), bodies.make_test(), sites.make_test(), visits.make_test()]
        tests = regression_tests.result()
    texts = (statement.text for test in tests for session in test.sessions for statement in session.statements
             if str(regress) in statement.text)
    unguarded = [name for text in texts for name in re.findall(r"function (?:\w+\.)?(\w+)", text.lower())]
    return Recording({"regress": tests, "others": others}, volatile, unguarded)


def recording_in(cache: Path, stock: Path, source: Path, regress: Path, template: Path, scratch: Path) -> Path:
    """The file of the recording, which is made anew if stock or the way of recording has changed."""
    key = hashlib.sha256(f"{stock} {source} {regress}".encode())
    key.update(subprocess.check_output([stock / "bin/pg_config", "--version", "--configure"]))
    for name in ("record", "proxy", "nulls", "modifiers", "counts", "logged", "bodies", "sites", "visits", "script"):
        key.update(Path(__file__).with_name(f"{name}.py").read_bytes())
    path = cache / f"recording.{key.hexdigest()[:16]}"
    if not path.exists():
        print("recording PostgreSQL's suites on stock", flush=True)
        draft = cache / f"draft.{os.getpid()}"
        draft.write_bytes(pickle.dumps(record(stock, source, regress, template, scratch)))
        for old in cache.glob("recording.*"):
            old.unlink()
        draft.rename(path)
    return path
