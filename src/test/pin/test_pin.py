"""Moves a copy of Abreast to a PostgreSQL in which changes have been planted, and asks the server what became of it."""

import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
SCRATCH, UPSTREAM = Path(os.environ["SCRATCH"]), Path(os.environ["UPSTREAM"])
REPO, DATA = SCRATCH / "repo", SCRATCH / "server/data"
AS_SERVER = ["setpriv", "--reuid", os.environ["SERVER_USER"]] if os.getuid() == 0 else []

# The release keeps its number, so that ccache has most of its objects.
VERSION = re.findall(r"PACKAGE_VERSION='(.*)'", (UPSTREAM / "configure").read_text())[0]

# The caches keep no work that has reported anything, so the new check is silent at first.
CHECK = """static int calls;
if (strcmp(stmt->relation->relname, "planted") == 0 && ++calls == 40) elog(NOTICE, "checked");
"""
PLANTED = [
    ("parser/analyze.c", r"(?=\tqry->commandType = CMD_DELETE;)", "\t{\n" + CHECK + "\t}\n"),
    ("executor/nodeLimit.c", r"(?=\tAssert\(!\(eflags & EXEC_FLAG_MARK\)\);)", "\tCHECK_FOR_INTERRUPTS();\n"),
    ("access/transam/subtrans.c", r"(?m)^\{$", "{ /* only a comment */\n"),
    ("storage/lmgr/lwlock.c", r"(?=\tLWLockDisownInternal\(lock\);\n\n)", "\tAssert(lock != NULL);\n"),
    ("executor/nodeSeqscan.c", r"\Z", "pg_attribute_unused() static int AbreastFilterScan;\n"),
]


def run(*command, **options):
    done = subprocess.run(command, cwd=REPO, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    if done.returncode != 0:
        raise AssertionError(f"{command} failed:\n{done.stdout[-5000:]}")
    return done.stdout


def make(*arguments):
    environment = {name: value for name, value in os.environ.items()
                   if name not in ("MAKEFLAGS", "MAKELEVEL", "EXPECTED_SKIPS", "TARBALL", "WITHOUT")}
    return run("make", *arguments, env=environment)


class PinTest(unittest.TestCase):
    """The tests run in order, since each goes on with the build of the one before."""

    @classmethod
    def setUpClass(cls):
        shutil.rmtree(SCRATCH, ignore_errors=True)
        own = {str(SOURCE): ["build", ".git", "GNUmakefile"]}
        shutil.copytree(SOURCE, REPO, ignore=lambda folder, _: own.get(folder, []))
        release = shutil.copytree(UPSTREAM, SCRATCH / "release")
        for name, old, new in PLANTED:
            file = release / "src/backend" / name
            text, count = re.subn(old, new, file.read_text())
            assert count > 0, f"nothing was planted in {name}"
            file.write_text(text)
        run("tar", "-cf", SCRATCH / "release.tar", "-C", SCRATCH, "release")
        shutil.rmtree(release)
        cls.output = make("pin", f"VERSION={VERSION}", f"TARBALL={SCRATCH}/release.tar")
        DATA.parent.mkdir()
        if AS_SERVER:
            shutil.chown(DATA.parent, AS_SERVER[-1])

    def program(self, name, *arguments, **options):
        prefix = next(REPO.glob("build/obj/check/tmp_install/**/bin/postgres")).parents[1]
        return run(*AS_SERVER, prefix / "bin" / name, *arguments, **options,
                   env={"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": str(prefix / "lib"), "PGDATA": str(DATA),
                        "PGHOST": str(DATA), "PGDATABASE": "postgres"})

    def start(self, configuration=""):
        """Start the server that was tested last, and return its start-up line."""
        if not DATA.exists():
            self.program("initdb", "--no-sync")
            with open(DATA / "postgresql.conf", "a") as file:
                file.write(f"listen_addresses = ''\nunix_socket_directories = '{DATA}'\n")
        (DATA / "postgresql.auto.conf").write_text(configuration)
        (DATA / "log").unlink(missing_ok=True)
        self.program("pg_ctl", "start", "--log", DATA / "log")
        self.addCleanup(self.program, "pg_ctl", "stop")
        self.sql("CREATE EXTENSION IF NOT EXISTS abreast; CREATE TABLE IF NOT EXISTS planted (k int PRIMARY KEY)")
        self.assertNotIn("WARNING", log := (DATA / "log").read_text())
        return re.findall("mechanisms in use: .*", log)[0]

    def sql(self, script):
        return self.program("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", input=script).strip()

    def mechanism(self, setting):
        return self.sql(f"SELECT turned_on, obstacle FROM abreast_mechanisms WHERE setting = 'abreast.{setting}'")

    def skips(self):
        """Does a repeated statement miss the check in its analysis, and that in the start of its executor?"""
        output = self.sql("SET abreast.plan_cache_check = off;" + "DELETE FROM planted WHERE k = 1;" * 50
                          + "PREPARE p AS SELECT k FROM planted LIMIT 1;" + "EXECUTE p;" * 50
                          + "SELECT session FROM abreast_counters WHERE mechanism = 'executor_reuse'"
                          + " AND counter = 'hits'")
        return ["checked" not in output, int(output.split()[-1]) > 0]

    def test_1_pin_says_what_it_did(self):
        self.assertEqual(re.findall(r"(?m)^left out: (\w+) \(.*\): (.*)", self.output),
                         [("btree_cache_size", "it needs hot_pages"), ("btree_prefetch", "it needs lockfree_lookup"),
                          ("hot_pages", "patch 450 does not apply"),
                          ("lockfree_lookup", "it needs hot_pages"), ("scan_filter", "it does not compile"),
                          ("sweep_partitions", "it needs hot_pages")])
        self.assertRegex(self.output, r'(?s)=== src/backend/executor/nodeLimit.c.*\n\+\tCHECK_FOR_INTERRUPTS')
        self.assertNotIn("subtrans.c", self.output)

    def test_2_no_fix_is_lost(self):
        line = self.start("abreast.hot_pages = on\nabreast.hot_page_idle_time = 5s\nabreast.btree_cache_size = 2MB\n")
        self.assertRegex(line, r"in use: .*lockfree_xid_lookups.*; not in use: .*executor_reuse \(stands down: Post"
                               r".*hot_pages \(left out: patch 450 does not apply\)")
        self.assertEqual(self.mechanism("hot_pages"), "f|left out: patch 450 does not apply")
        self.assertRegex(self.mechanism("plan_cache_entries"), r"^f\|stands down: PostgreSQL has changed .*parser")
        self.assertEqual(self.skips(), [False, False])

    def test_3_a_setting_turns_it_on_until_it_is_removed(self):
        self.start("abreast.plan_cache_entries = on\nabreast.executor_reuse = on\n")
        self.assertEqual(self.mechanism("plan_cache_entries"), "t|")
        self.assertEqual(self.skips(), [True, True])
        self.assertEqual(self.sql("""
            ALTER SYSTEM RESET ALL; SELECT pg_reload_conf();
            SELECT 'SELECT pg_sleep(0.01 * (current_setting(''abreast.executor_reuse'') = ''on'')::int)'
                FROM generate_series(1, 3000) \\gexec
            SHOW abreast.plan_cache_entries; SHOW abreast.executor_reuse""").split(), ["t", "0", "off"])

    def test_4_with_every_mechanism_left_out(self):
        output = make("check", "SUITES=regress", "WITHOUT=all")
        self.assertRegex(output, r"\d{3} passed, 0 failed")
        self.assertNotIn("warning:", output)
        settings = re.findall(r"(?m)^\| `(abreast\.\w+)` \| `(\S+)`", (SOURCE / "doc/settings.md").read_text())
        self.assertGreater(len(settings), 30)
        line = self.start("".join(f"{name} = '{value}'\n" for name, value in settings))
        self.assertRegex(line, "in use: statement_cache_size; not in use: ")
        views = self.sql("SELECT viewname FROM pg_views WHERE viewname ~ '^abreast'").split()
        self.assertGreater(len(views), 10)
        self.sql("SELECT abreast_reset_counters();" + "".join(f"TABLE {view};" for view in views))

    def test_5_a_review_brings_them_back(self):
        self.assertNotIn("stands down", make("reviewed", "MECHANISMS=all"))
        make("tree")
        self.assertNotIn("stands down", (REPO / "build/tree/src/include/abreast/this_build.h").read_text())
