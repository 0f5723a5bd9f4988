"""The packages, under the commands of doc/switching.md."""

from manual import blocks
from packages import LOG, PACKAGES, STAND_IN, STOCK, DebianCase, PackageCase, released

# An extension that no package owns. It is both where Debian would put it and where the stand-in looks.
OUTSIDE = """
    cd /usr/lib/postgresql/18
    for folder in lib lib/postgresql; do cp lib/postgresql/earthdistance.so $folder/outside.so; done
    for folder in /usr/share/postgresql/18 share/postgresql; do
        echo "default_version = 1" >$folder/extension/outside.control
        echo "CREATE FUNCTION miles(point, point) RETURNS float8 AS '\\$libdir/outside', 'geo_distance' LANGUAGE C" \\
            >$folder/extension/outside--1.sql
    done
"""


class BesideTest(PackageCase):
    """On the Debian release that built the package."""

    def setUp(self):
        self.make_system("debian", [STOCK, PACKAGES, released("0.1")])
        self.succeeds(STAND_IN)
        self.system.boot()
        self.start_on_stock()

    def test_there_and_back(self):
        self.follow("Install")
        shared = self.succeeds("dpkg -L abreast-18 | while read -r path; do [ -d $path ] || echo $path; done")
        self.assertEqual([path for path in shared.split() if "abreast" not in path], [])
        self.assertEqual(self.succeeds("dpkg --verify"), "")

        self.succeeds(OUTSIDE)
        self.sql("CREATE EXTENSION outside")
        refused = self.system.run(blocks("switching.md", "Move to Abreast")[0])
        self.assertIn("the target lacks the extension outside", refused.stdout)
        self.runs_on("stock")

        self.follow("Extensions from other packages")
        self.follow("Move to Abreast")
        self.runs_on("Abreast")
        self.assertEqual(self.sql("SELECT round(miles('(0,0)', '(0,1)'))"), "69")
        self.features()
        self.sql("CREATE EXTENSION abreast; CREATE EXTENSION dblink")
        self.assertEqual(self.sql("SELECT * FROM dblink('dbname=postgres', 'SELECT 7') AS t (n int)"), "7")
        # The stand-in's dblink would find Debian 12's libpq, which is too old for it.
        self.sql("DROP EXTENSION dblink")
        self.reload_reaches_the_server(7)
        self.reboot()
        self.runs_on("Abreast")
        self.assertIn("these clusters still need abreast-18: 18/main", self.fails("apt-get remove -y abreast-18"))
        self.succeeds("pg_ctlcluster 18 main restart")
        self.runs_on("Abreast")
        self.assertEqual(self.sql("SELECT round(miles('(0,0)', '(0,1)')), to_tsvector('english', 'the cats')"),
                         "69|'cat':2")

        self.follow("Move back")
        self.runs_on("stock")
        self.succeeds("dpkg --purge abreast-18 && [ ! -e /usr/lib/abreast ] && [ ! -e /usr/share/abreast ]")
        self.reboot()
        self.runs_on("stock")

        log = self.succeeds(f"cat {LOG}")
        self.assertEqual(log.count("mechanisms in use"), 3)
        self.assertNotRegex(log, "not properly shut down|WARNING|ERROR|PANIC")

    def test_unit_obeys_debians_files(self):
        self.follow("Install")
        self.follow("Move to Abreast", manual="0.2")
        self.succeeds("systemctl stop postgresql; while systemctl list-jobs | grep -q abreast; do sleep 0.2; done")
        self.is_down()
        self.succeeds("""
            cd /etc/postgresql/18/main
            echo "pg_ctl_options = '-o --work_mem=7MB'" >pg_ctl.conf
            echo "PGDATESTYLE = 'German'" >environment
            sed -i /^datestyle/d postgresql.conf
            ln -s /var/log/postgresql/elsewhere.log log
            systemctl start postgresql""")
        self.runs_on("Abreast")
        self.assertEqual(self.sql("SHOW work_mem; SHOW datestyle"), "7MB\nGerman, DMY")
        self.succeeds("grep 'mechanisms in use' /var/log/postgresql/elsewhere.log")

        self.start_conf("manual")
        self.reboot()
        self.is_down()
        self.succeeds("systemctl start abreast-18@main")
        self.runs_on("Abreast")

        self.start_conf("disabled")
        self.assertNotEqual(self.system.run("systemctl restart abreast-18@main").returncode, 0)
        self.is_down()

        self.start_conf("auto")
        self.succeeds("systemctl start abreast-18@main")
        self.follow("Move back", manual="0.2")
        self.runs_on("stock")

    def test_upgrade_from_the_first_release(self):
        self.follow("Install", folder=released("0.1"))
        self.follow("Move to Abreast", manual="0.2")
        self.sql("CREATE EXTENSION abreast")
        version = "SELECT extversion FROM pg_extension WHERE extname = 'abreast'"
        self.assertEqual(self.sql(version), "1.0")
        started = self.sql("SELECT pg_postmaster_start_time()")

        self.follow("Install")
        self.assertEqual(self.sql("SELECT pg_postmaster_start_time()"), started)
        self.runs_on("Abreast")
        self.follow("Upgrade Abreast")
        self.assertNotEqual(self.sql(version), "1.0")
        self.assertEqual(self.sql("SELECT count(*) > 0 FROM abreast_mechanisms"), "t")
        self.reload_reaches_the_server(7)
        self.reboot()
        self.runs_on("Abreast")

        self.follow("Upgrade Abreast", 1)
        self.start_conf("manual")
        self.reboot()
        self.is_down()
        self.assertNotRegex(self.succeeds(f"cat {LOG}"), "not properly shut down|WARNING|ERROR|PANIC")


class InPlaceTest(DebianCase):
    def vectors_work(self):
        # Debian's bitcode for pgvector may come from a later LLVM than ours, which could not inline it.
        self.assertEqual(self.sql("""
            SET jit = on; SET jit_above_cost = 0; SET jit_inline_above_cost = 0;
            SELECT ARRAY[n, n]::vector <-> '[3,4]' FROM generate_series(0, 0) AS n"""), "5")

    def test_there_and_back(self):
        self.start_on_stock()
        self.follow("Install")
        self.follow("In place of Debian's server")
        self.runs_on("Abreast")
        self.features()
        self.succeeds("apt-get install -y /opt/postgresql-18-pgvector_*.deb")
        self.sql("CREATE EXTENSION vector; CREATE EXTENSION abreast")
        self.assertEqual(self.sql("SHOW dynamic_library_path; SHOW extension_control_path"), "$libdir\n$system")
        self.vectors_work()
        self.reload_reaches_the_server(7)
        self.succeeds("pg_ctlcluster 18 main stop")
        self.is_down()
        self.succeeds("pg_ctlcluster 18 main start")

        self.upgrade_stock("echo next >>postgres")
        self.assertEqual(self.succeeds("tail -c 5 /usr/lib/postgresql/18/bin.stock/postgres"), "next")
        self.runs_on("Abreast")
        self.follow("Install")
        self.succeeds(f"dpkg -i {PACKAGES}/abreast-18_*.deb {PACKAGES}/abreast-18-default_*.deb")
        self.reboot()
        self.runs_on("Abreast")
        self.vectors_work()
        self.assertEqual(self.sql("DO 'BEGIN END'; SELECT DISTINCT regexp_substr(pg_read_file('/proc/self/maps'), "
                                  "'/\\S*plpgsql.so')"), "/usr/lib/abreast/18/lib/postgresql/plpgsql.so")

        self.follow("The way back")
        self.runs_on("stock")
        self.vectors_work()
        self.assertEqual(self.succeeds("tail -c 5 /usr/lib/postgresql/18/bin/postgres"), "next")
        self.sql("DROP EXTENSION vector")
        self.succeeds("apt-get remove -y postgresql-18-pgvector")
        self.assertEqual(self.succeeds("find /usr/lib/abreast /usr/share/abreast -name 'vector*'"), "")
        self.succeeds("apt-get purge -y abreast-18 abreast-18-default")
        self.assertEqual(self.succeeds("dpkg-divert --list '/usr/lib/postgresql/*'; dpkg --verify postgresql-18 "
                                       "postgresql-client-18; find /usr -name '*abreast*' -o -name bin.stock"), "")
        self.assertNotRegex(self.succeeds(f"cat {LOG}"), "not properly shut down|WARNING|ERROR|PANIC")

    def test_clients_stay_debians_after_an_upgrade_from_release_0_2(self):
        self.start_on_stock()
        self.sql("CREATE TABLE t (n int)")
        copy = "printf '1\\n2\\n' | sudo -u postgres psql -X -c 'TRUNCATE t; COPY t FROM STDIN'"
        on_stock = self.succeeds(copy)
        self.assertIn("COPY 2", on_stock)
        self.follow("Install", folder=released("0.2"), manual="0.2")
        self.follow("In place of Debian's server", folder=released("0.2"), manual="0.2")
        self.assertIn("Abreast", self.succeeds("psql --version"))

        self.succeeds(f"apt-get install -y {PACKAGES}/abreast-18_*.deb {PACKAGES}/abreast-18-default_*.deb")
        self.succeeds("systemctl restart postgresql")
        self.runs_on("Abreast")
        self.assertEqual(self.succeeds(copy), on_stock)
        self.assertEqual(self.succeeds("dpkg --verify postgresql-client-18; dpkg -L postgresql-client-18 | grep divert "
                                       "|| true"), "")
        self.follow("The way back", manual="0.2")
        self.runs_on("stock")
        self.assertEqual(self.succeeds("dpkg-divert --list abreast-18-default; dpkg --verify postgresql-18"), "")

    def test_upgrade_of_an_older_cluster(self):
        self.succeeds(f"apt-get install -y {PACKAGES}/abreast-18_*.deb {PACKAGES}/abreast-18-default_*.deb")
        older = min(self.succeeds("ls /usr/lib/postgresql").split())
        for method in ("upgrade", "dump"):
            with self.subTest(method):
                self.succeeds(f"pg_createcluster {older} {method} --port 5432 --start")
                self.sql("CREATE TABLE old AS SELECT generate_series(1, 100) AS n")
                self.succeeds(f"pg_upgradecluster -v 18 --method {method} {older} {method}")
                self.assertEqual(self.side(), "Abreast")
                self.assertEqual(self.sql("SELECT sum(n) FROM old"), "5050")
                self.succeeds(f"pg_dropcluster --stop 18 {method}; pg_dropcluster {older} {method}")
