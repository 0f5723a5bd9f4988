"""What an earlier release's own server has stored opens whole under the present packages."""

import re

from manual import SOURCE
from packages import LOG, PACKAGES, STAND_IN, STOCK, PackageCase, released

AS_SERVER = "sudo -u postgres /usr/lib/abreast/18/bin"
SOCKET = "-h /var/run/postgresql"
DELETED = set(re.findall(r"(?m)^deleted (\S+)",
                         (SOURCE / "src/test/modules/test_abreast/released_names.txt").read_text()))

# Single inserts make both releases extend a table in chunks, which leaves spare pages.
DATA = """
    CREATE EXTENSION abreast; CREATE EXTENSION amcheck;
    CREATE TABLE varied (id int PRIMARY KEY, tags int[], place point, long text);
    ALTER TABLE varied ALTER long SET STORAGE EXTERNAL;
    CREATE INDEX ON varied USING gin (tags); CREATE INDEX ON varied USING gist (place);
    DO $$ BEGIN FOR i IN 1..20000 LOOP
        INSERT INTO varied VALUES (i, ARRAY[i % 7], point(i, i % 13), repeat(md5(i::text), 1 + 250 * (i % 8 / 7)));
    END LOOP; END $$;
    DELETE FROM varied WHERE id % 5 = 0;
    VACUUM varied;
    SELECT format('CREATE VIEW my_%s AS TABLE %1$s', viewname) FROM pg_views WHERE viewname ~ '^abreast_' \\gexec"""

DIGEST = ";".join(f"SELECT count(*), sum(hashtext(t::text)) FROM {table} AS t"
                  for table in ("varied", "pgbench_accounts", "pgbench_branches", "pgbench_history"))

SETTINGS = """
    SELECT format('%s = %L', name, setting) FROM pg_settings WHERE name ~ '^abreast\\.' AND context <> 'internal'"""

# The server tries each extreme value, and each word, of each setting.
TRIALS = """
    SELECT format('ALTER SYSTEM SET %s = %L;', name, value)
    FROM pg_settings, unnest(enumvals || ARRAY[min_val, max_val, boot_val]) AS value
    WHERE name ~ '^abreast\\.' AND context <> 'internal' AND value IS NOT NULL"""

OBJECTS = """
    SELECT pg_describe_object(classid, objid, 0), c.relacl, pg_get_viewdef(c.oid), p.proacl, pg_get_functiondef(p.oid)
    FROM pg_depend JOIN pg_extension e ON refobjid = e.oid AND extname = 'abreast' AND deptype = 'e'
    LEFT JOIN pg_class c ON c.oid = objid LEFT JOIN pg_proc p ON p.oid = objid ORDER BY 1"""


class StoredTest(PackageCase):
    def transfers(self, port=5432):
        self.succeeds(f"{AS_SERVER}/pgbench {SOCKET} -p {port} -n -M prepared -c 2 -t 300")

    def is_whole(self, digest, port):
        self.assertEqual(self.sql(DIGEST, port), digest)
        self.transfers(port)
        self.succeeds(f"{AS_SERVER}/pg_amcheck {SOCKET} -p {port} --heapallindexed postgres")

    def views_work(self):
        self.sql("SELECT 'TABLE ' || viewname FROM pg_views WHERE viewname ~ '^my_abreast_' \\gexec")

    def try_settings(self, trials):
        self.sql("\n".join([*trials, "ALTER SYSTEM RESET ALL"]))

    def opens_and_updates(self, release, extension):
        self.make_system("debian", [STOCK, PACKAGES, released(release)])
        self.succeeds(STAND_IN)
        self.system.boot()
        self.start_on_stock()
        self.follow("Install", folder=released(release))
        self.follow("Move to Abreast", manual="0.2")
        self.runs_on("Abreast")
        self.assertIn(f"(Abreast {release})", self.sql("SELECT version()"))

        settings, trials = self.sql(SETTINGS).splitlines(), self.sql(TRIALS).splitlines()
        self.assertGreater(len(settings), 15)
        self.try_settings(trials)
        self.succeeds("\n".join(["cat >/etc/postgresql/18/main/conf.d/all.conf <<'END'", *settings, "END"]))
        self.succeeds(f"systemctl restart abreast-18@main; {AS_SERVER}/pgbench {SOCKET} -i -q")
        self.sql(DATA)
        self.transfers()
        version = "SELECT extversion FROM pg_extension WHERE extname = 'abreast'"
        self.assertEqual(self.sql(version), extension)
        digest = self.sql(DIGEST)

        # A crash leaves all of that in the WAL too, and the copy is recovered from there.
        self.succeeds(f"""
            {AS_SERVER}/pg_ctl -D /var/lib/postgresql/18/main -m immediate stop
            systemctl stop abreast-18@main
            cp -a /var/lib/postgresql/18/main /var/lib/postgresql/crashed
            cp /etc/postgresql/18/main/conf.d/all.conf /var/lib/postgresql/crashed/postgresql.conf
            cp /etc/postgresql/18/main/pg_*.conf /var/lib/postgresql/crashed
            chown -R postgres: /var/lib/postgresql/crashed
            systemctl start abreast-18@main""")
        self.runs_on("Abreast")

        self.succeeds(f": >{LOG}")
        self.follow("Install")
        self.follow("Upgrade Abreast")
        self.runs_on("Abreast")
        self.assertIn(f"(Abreast {(SOURCE / 'config/version').read_text().strip()})", self.sql("SELECT version()"))
        self.is_whole(digest, 5432)
        self.views_work()
        self.sql("CREATE DATABASE fresh")
        self.sql("CREATE EXTENSION abreast", database="fresh")
        self.assertEqual(self.sql(version), self.sql(version, database="fresh"))
        self.assertEqual(self.sql(OBJECTS), self.sql(OBJECTS, database="fresh"))

        kept = {line for line in settings if line.split()[0] not in DELETED}
        self.assertEqual(kept - set(self.sql(SETTINGS).splitlines()), set())
        self.try_settings(trial for trial in trials if trial.split()[3] not in DELETED)
        complaints = re.findall(r"(?:WARNING|ERROR|PANIC): .*", self.succeeds(f"cat {LOG}"))
        self.assertEqual([line for line in complaints if not any(name in line for name in DELETED)], [])

        self.succeeds(f"cd /var/lib/postgresql; {AS_SERVER}/pg_ctl -D crashed -l crashed.log -o '-p 5433' start")
        self.assertIn("redo done", self.succeeds("cat /var/lib/postgresql/crashed.log"))
        self.assertEqual(self.sql(version, 5433), extension)
        self.is_whole(digest, 5433)

    def test_release_0_1(self):
        self.opens_and_updates("0.1", "1.0")

    def test_release_0_2(self):
        self.opens_and_updates("0.2", "1.1")
