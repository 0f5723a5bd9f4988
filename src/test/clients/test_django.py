"""Django's own test suite has the same results on Abreast as on stock.

"make check-clients" fetches the suite and runs this.  It reads:

  ABREAST_BIN    the server's bin folder
  STOCK_BIN      stock's
  DJANGO_SOURCE  Django's unpacked source
  DJANGO_TESTS   optionally, the test apps to run, or "all" for the whole suite
"""

import json
import os
import subprocess
import sys
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import servers

HERE = Path(__file__).resolve().parent

# The apps that send the most kinds of statement in the least time.
DEFAULT_APPS = """aggregation aggregation_regress annotations basic bulk_create delete expressions expressions_case
    expressions_window filtered_relation get_or_create lookup m2m_through many_to_many many_to_one ordering
    prefetch_related queries raw_query select_related sessions_tests timezones transactions update"""


def offer_empty_uuid_ossp(server: servers.Cluster) -> None:
    """Django creates this extension only for the dash in its name, and our test builds lack the real one."""
    folder = server.folder / "extension"
    folder.mkdir()
    (folder / "uuid-ossp.control").write_text("default_version = '1'\n")
    (folder / "uuid-ossp--1.sql").touch()
    server.sql(f"ALTER SYSTEM SET extension_control_path = '$system:{server.folder}'")


def run_suite(server: servers.Cluster) -> dict[str, str]:
    """The outcome of each test."""
    offer_empty_uuid_ossp(server)
    # A background ANALYZE would change plans, and so the order of rows, at other moments on each server.
    server.sql("ALTER SYSTEM SET autovacuum = off", "SELECT pg_reload_conf()")
    # Some apps ask about the server as they are imported, before the suite has made its own databases.
    server.sql('CREATE DATABASE "default"', "CREATE DATABASE other")
    source = Path(os.environ["DJANGO_SOURCE"])
    apps = os.environ.get("DJANGO_TESTS") or DEFAULT_APPS
    outcomes = server.folder / "outcomes.json"
    ran = subprocess.run(
        [sys.executable, "-B", str(source / "tests" / "runtests.py"), "--settings=django_settings", "--noinput",
         "--parallel=1", *([] if apps == "all" else apps.split())],
        env={**os.environ, **server.local.variables(), "PYTHONPATH": f"{source}:{HERE}", "PYTHONHASHSEED": "0",
             "OUTCOMES": str(outcomes)},
        cwd=server.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if not outcomes.exists():
        raise RuntimeError(f"Django's suite did not run to its end:\n{ran.stderr[-4000:]}")
    return dict(json.loads(outcomes.read_text()))


class DjangoSuite(unittest.TestCase):
    maxDiff = None

    def test_results_are_stocks(self) -> None:
        with (servers.cluster(Path(os.environ["STOCK_BIN"])) as stock,
              servers.cluster(Path(os.environ["ABREAST_BIN"])) as abreast, ThreadPoolExecutor() as pool):
            expected, found = pool.map(run_suite, (stock, abreast))
            hits = int(abreast.sql("CREATE EXTENSION abreast", "SELECT hits FROM abreast_plan_cache"))
        totals = Counter(outcome.partition(":")[0] for outcome in found.values())
        print(f"Django's tests: {dict(totals)}; the plan cache served {hits} statements", file=sys.stderr)

        self.assertEqual({name: {"stock": expected.get(name), "Abreast": found.get(name)}
                          for name in expected | found if expected.get(name) != found.get(name)}, {})
        # Two runs that broke in the same way, or that the plan cache had no part in, would prove nothing.
        self.assertGreater(totals["passed"], len(found) / 2)
        self.assertGreater(hits, 0)
