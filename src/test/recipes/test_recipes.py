"""The recipes of doc/operations.md, with the real programs."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-subclassing-any

import os
import re
import subprocess

from manual import SOURCE, ContainerCase, blocks

INSTALL = os.environ["ABREAST_INSTALL"]
PAGE = (SOURCE / "doc/operations.md").read_text()


def recipe(heading):
    return blocks("operations.md", heading)


class RecipeCase(ContainerCase):
    def setUp(self):
        self.make_system("debian-recipes", [f"{INSTALL}:/usr/lib/abreast/18",
                                            f"{SOURCE}/doc:/usr/share/doc/abreast-18/doc", f"{SOURCE}:/mnt"])
        # Abreast was built on this machine, whose ICU may be another than the container's.
        needed = subprocess.check_output(["ldd", f"{INSTALL}/bin/postgres"], text=True)
        subprocess.run(["cp", *set(re.findall(r"=> (\S+/libicu\S+)", needed)), self.system.root / "usr/local/lib"],
                       check=True)
        self.succeeds("""
            ldconfig
            echo PGHOST=/var/run/postgresql >/etc/environment
            cp /mnt/debian/abreast-18@.service /mnt/debian/abreast-18.target /lib/systemd/system
            cp -R /mnt/debian/libexec /usr/libexec/abreast-18
            cp /mnt/debian/abreast-18-generator /lib/systemd/system-generators""")
        self.system.boot()

    def start_main(self, side):
        self.succeeds("pg_createcluster 18 main && systemctl daemon-reload && systemctl start postgresql@18-main")
        if side == "Abreast":
            self.succeeds(blocks("switching.md", "Move to Abreast")[0])
        self.assertEqual(self.side(), side)
        self.sql("CREATE ROLE shop LOGIN PASSWORD 'secret'; CREATE DATABASE shop OWNER shop")
        self.pgbench("-i -q shop")

    def pgbench(self, arguments):
        return self.succeeds(f"PGPASSWORD=secret /usr/lib/postgresql/18/bin/pgbench -h 127.0.0.1 -U shop {arguments}")


class TrialTest(RecipeCase):
    def test_standby_of_a_stock_primary_says_what_is_served(self):
        standby, view, report, end = recipe("Trying it on a standby")
        self.start_main("stock")
        self.sql("CREATE FUNCTION gross(int) RETURNS int IMMUTABLE RETURN $1 * 2", database="shop")
        self.succeeds(standby + view)
        self.assertEqual((self.side(), self.side(5440)), ("stock", "Abreast"))
        self.wait_for("SELECT to_regclass('pg_stat_statements') IS NOT NULL", port=5440, database="abreast_trial")

        for protocol, columns in (("simple", "abalance"), ("simple", "gross(7)"), ("prepared", "bid")):
            self.succeeds(f"printf '%s\\n' '\\set n random(1, 9999)' "
                          f"'SELECT {columns} FROM pgbench_accounts WHERE aid = :n' >/tmp/script")
            self.pgbench(f"-p 5440 -n -t 300 --random-seed 1 -M {protocol} -f /tmp/script shop")
        output = self.succeeds(report)
        rows = [[cell.strip() for cell in line.split("|")] for line in output.splitlines() if "WHERE aid" in line]
        self.assertEqual({row[4].split()[1]: (row[1], row[3]) for row in rows},
                         {"abalance": ("300", "yes"), "gross($1)": ("300", "not parsed, but planned: function"),
                          "bid": ("300", "not planned on stock either")}, output)
        times = [int(time) for time in re.findall(r"(?m)^ *(\d+) \|", output)]
        self.assertEqual(times, sorted(times, reverse=True))

        # The primary has nothing of ours, so stock can restore its dump in the middle of the trial.
        self.succeeds("""
            sudo -u postgres createdb -p 5432 copy
            sudo -u postgres pg_dump -p 5432 -f /tmp/dump abreast_trial
            sudo -u postgres psql -p 5432 -v ON_ERROR_STOP=1 -f /tmp/dump copy""")

        # A cluster that already has the name keeps its files.
        self.succeeds("touch /var/lib/postgresql/18/trial/mine")
        self.assertNotEqual(self.system.run(f"set +e\n{standby}").returncode, 0)
        self.succeeds("test -f /var/lib/postgresql/18/trial/mine")

        self.succeeds(end)
        self.assertNotIn("trial", self.succeeds("pg_lsclusters; sudo -u postgres psql -l"))


class FailoverTest(RecipeCase):
    def sides(self):
        return [self.side(5450 + n) for n in (1, 2, 3)]

    def writes_reach(self, member):
        port = 5450 + member
        self.wait_for("SELECT NOT pg_is_in_recovery()", port=port)
        self.wait_for(f"SELECT count(*) > {self.sql('SELECT count(*) + 20 FROM ledger', port)} FROM ledger", port=port)

    def test_no_acknowledged_commit_is_lost(self):
        functions, there, back = recipe("Rolling to Abreast and back")
        self.succeeds(recipe("Failover")[0])
        self.assertEqual(self.sides(), ["stock"] * 3)
        self.sql("CREATE TABLE ledger (number int PRIMARY KEY, on_abreast boolean)", 5451)
        (members,) = re.findall(r"(?m)^host=.*read-write$", PAGE)
        self.succeeds("systemd-run --unit writer python3 /mnt/src/test/recipes/writer.py "
                      f"'{members} user=postgres password=change-this' /opt")
        self.writes_reach(1)

        self.succeeds(functions + there)
        self.assertEqual(self.sides(), ["Abreast"] * 3)
        self.writes_reach(2)
        self.succeeds(functions + back)
        self.assertEqual(self.sides(), ["stock"] * 3)
        self.writes_reach(1)

        self.succeeds(f"{functions} move 3 /usr/lib/abreast/18/bin; lead 3")
        self.assertEqual(self.sides(), ["stock", "stock", "Abreast"])
        self.writes_reach(3)
        self.succeeds("systemctl kill --signal KILL patroni@member3; systemctl stop patroni@member3")

        def heirs():
            return [n for n in (1, 2) if self.system.run(f"curl -f http://127.0.0.1:801{n}/primary").returncode == 0]
        self.eventually(heirs, "a stock member to take over")
        self.writes_reach(*heirs())
        self.succeeds("systemctl start patroni@member3; touch /opt/stop; "
                      "while systemctl -q is-active writer; do sleep 0.2; done")

        acknowledged = self.succeeds("cat /opt/acknowledged").split()
        for port in (5451, 5452, 5453):
            self.wait_for(f"SELECT count(*) FROM ledger WHERE number IN ({acknowledged[-1]})", "1", port)
        (primary,) = heirs()
        total = self.sql("SELECT count(*) FROM ledger", 5450 + primary)
        for port in (5451, 5452, 5453):
            self.wait_for("SELECT count(*) FROM ledger", total, port)
            self.assertEqual(set(acknowledged) - set(self.sql("TABLE ledger", port).replace("|", " ").split()), set())
        self.assertEqual(self.sql("SELECT count(DISTINCT on_abreast) FROM ledger", 5451), "2")
        print(f"{len(acknowledged)} commits were acknowledged")


class PoolingTest(RecipeCase):
    def served(self, arguments):
        """Of 400 reads by key, those that were not planned and those that had a kept executor."""
        self.sql("SELECT abreast_reset_counters()")
        self.pgbench(f"-n -S --random-seed 1 {arguments}")
        counts = self.sql("""
            SELECT sum(server) FILTER (WHERE counter IN ('bounded_hits', 'estimate_hits')),
                   sum(server) FILTER (WHERE (mechanism, counter) = ('executor_reuse', 'hits'))
            FROM abreast_counters""")
        print(f"pgbench -S {arguments}: {counts}")
        return [int(count) for count in counts.split("|")]

    def test_what_each_mode_gains(self):
        self.start_main("Abreast")
        self.sql("CREATE EXTENSION abreast")
        self.succeeds(recipe("Pooling")[0])
        self.assertGreater(self.served("-C -t 400 'dbname=shop sslmode=disable'")[0], 300)
        for mode in ("session", "transaction"):
            self.assertGreater(self.served(f"-C -t 400 -p 6432 shop_{mode}")[0], 350)

        self.succeeds("systemctl restart pgbouncer")
        apart, together = (self.served(f"-c 20 -t 20 -p 6432 shop_{mode}")[0] for mode in ("session", "transaction"))
        self.assertGreater(together, apart)

        ended, kept = (self.served(f"-C -t 400 -M prepared -p 6432 shop_{mode}")[1]
                       for mode in ("session", "transaction"))
        self.assertLess(ended, 40)
        self.assertGreater(kept, 350)


class BackupTest(RecipeCase):
    def test_each_restores_the_other(self):
        set_up, back_up, restore, on_stock, on_abreast = recipe("Backups")
        self.start_main("Abreast")
        self.sql("CREATE EXTENSION abreast; CREATE EXTENSION amcheck", database="shop")
        self.succeeds("install -d -o postgres -g postgres /srv/space")
        self.sql("CREATE TABLESPACE space LOCATION '/srv/space'; ALTER TABLE pgbench_history SET TABLESPACE space",
                 database="shop")
        self.succeeds(set_up)
        digest = "SELECT count(*), sum(hashtext(a::text)) FROM pgbench_accounts AS a; " \
                 "SELECT count(*), sum(delta) FROM pgbench_history"

        for source, target, start in (("Abreast", "stock", on_stock), ("stock", "Abreast", on_abreast)):
            self.assertEqual(self.side(), source)
            self.succeeds(back_up)
            # These commits are only in the archive, and "check" waits until they are.
            self.pgbench("-n -t 200 shop")
            self.succeeds("sudo -u postgres pgbackrest --stanza=main check")
            original = self.sql(digest, 5432, "shop")
            self.succeeds(restore)
            self.assertEqual(self.sql(digest, 5432, "shop"), original, "the restore changed the running cluster")
            self.succeeds(start)
            self.wait_for("SELECT NOT pg_is_in_recovery()", port=5441)
            self.assertEqual(self.side(5441), target)
            self.assertEqual(self.sql(digest, 5441, "shop"), original)
            self.assertEqual(self.sql("SHOW archive_mode; SHOW max_logical_replication_workers", 5441), "off\n0")
            self.sql("DROP EXTENSION IF EXISTS abreast; SELECT bt_index_check('pgbench_accounts_pkey', true)",
                     5441, "shop")
            self.succeeds(start.replace(" start ", " stop ") + "pg_dropcluster 18 restored")
            self.succeeds("systemctl restart postgresql")
            self.assertEqual(self.side(), source)
            self.assertEqual(self.sql(digest, 5432, "shop"), original, "the copy shared files with the original")
            if source == "Abreast":
                self.sql("DROP EXTENSION abreast", database="shop")
                self.succeeds(blocks("switching.md", "Move back")[0])
        self.assertRegex(self.succeeds("sudo -u postgres pgbackrest info"), "(?s)full backup.*incr backup")


class MetricsTest(RecipeCase):
    def test_scrape(self):
        set_up, scrape = recipe("Metrics")
        self.start_main("Abreast")
        self.succeeds(set_up)
        self.sql("SELECT abreast_reset_counters()")
        self.pgbench("-n -S -t 2000 shop")
        lines = re.findall(r"(?m)^(\w+)(\{.*\})? (\S+)$", self.succeeds(scrape))

        def values(metric, *labels):
            return [float(value) for name, text, value in lines
                    if name == metric and all(f'"{label}"' in text for label in labels)]

        def count(view):
            return int(self.sql(f"SELECT count(*) FROM {view}"))

        self.assertEqual(values("pg_exporter_last_scrape_error"), [0])
        self.assertEqual({name for name, _, _ in lines if name.startswith("abreast_")},
                         set(re.findall(r"`(abreast_\w+)`", PAGE.partition("| Metric |")[2])))
        self.assertEqual(len(values("abreast_counter_total")), count("abreast_counters"))
        self.assertEqual(len(values("abreast_mechanism_turned_on")), count("abreast_mechanisms"))
        self.assertGreater(*values("abreast_hits_total", "plan_cache_entries"), 1900)
        self.assertTrue(0.8 < values("abreast_hit_ratio", "plan_cache_entries")[0] < 1)
        self.assertTrue(all(0 <= ratio <= 1 for ratio in values("abreast_hit_ratio")))
        self.assertGreater(sum(values("abreast_declines_total", "plan_cache_entries")), 0)
        self.assertEqual(values("abreast_cache_limit_bytes", "abreast.statement_cache_size"),
                         [int(self.sql("SELECT budget_bytes FROM abreast_cache_budget"))])
        self.assertEqual(sum(values("abreast_shared_memory_bytes")),
                         int(self.sql("SELECT sum(size) FROM pg_shmem_allocations WHERE name LIKE 'Abreast%'")))
        self.assertGreater(*values("abreast_huge_pages_total_bytes"),
                           int(self.sql("SELECT pg_size_bytes(current_setting('shared_buffers'))")))
