"""What the tests of the installed packages share."""

import os
import re

from manual import SOURCE, WORK, ContainerCase, blocks

PACKAGES = WORK / "dist"
LOG = "/var/log/postgresql/postgresql-18-main.log"
STOCK = os.environ["STOCK_INSTALL"]

# Debian 12 has no PostgreSQL 18, so our stock build stands where that would.
STAND_IN = f"""
    cp -R {STOCK} /usr/lib/postgresql/18
    mkdir -p /usr/share/postgresql/18/extension
"""


def released(release):
    """The folder of an earlier release's packages."""
    return WORK / f"obj/released-{release}/build/dist"


class PackageCase(ContainerCase):
    def follow(self, heading, block=0, folder=PACKAGES, manual=None):
        """Run commands of today's manual, or of an earlier release's."""
        page = (WORK / f"obj/released-{manual}" if manual else SOURCE) / "doc/switching.md"
        return self.succeeds(f"cd {folder}\n{blocks(page, heading)[block]}")

    def fails(self, script):
        done = self.system.run(script)
        self.assertNotEqual(done.returncode, 0, f"{script}\n{done.stdout}")
        return done.stdout

    def start_on_stock(self):
        self.succeeds("pg_createcluster 18 main && systemctl daemon-reload && systemctl start postgresql@18-main")
        self.sql("CREATE TABLE visits (version text)")
        self.visits = 0
        self.runs_on("stock")

    def runs_on(self, side):
        self.assertEqual(self.side(), side)
        self.assertEqual(self.sql("SELECT count(*) FROM visits"), str(self.visits))
        self.sql("INSERT INTO visits VALUES (version())")
        self.visits += 1
        self.assertRegex(self.succeeds("pg_lsclusters"), r"18 +main +5432 +online")

    def is_down(self):
        self.assertRegex(self.succeeds("pg_lsclusters"), r"18 +main +5432 +down")

    def reload_reaches_the_server(self, entries):
        self.sql(f"ALTER SYSTEM SET abreast.plan_cache_entries = {entries}")
        self.succeeds("systemctl reload postgresql")
        self.wait_for("SHOW abreast.plan_cache_entries", str(entries))

    def start_conf(self, mode):
        self.succeeds(f"echo '{mode} # a comment' >/etc/postgresql/18/main/start.conf; systemctl daemon-reload")

    def features(self):
        self.assertEqual(self.sql("""
            BEGIN;
            CREATE EXTENSION plperl; CREATE EXTENSION plpython3u; CREATE EXTENSION pltcl;
            CREATE EXTENSION xml2; CREATE EXTENSION "uuid-ossp"; CREATE EXTENSION pgcrypto;
            DO '1' LANGUAGE plperl; DO 'pass' LANGUAGE plpython3u;
            SET jit_above_cost = 0; SET jit_inline_above_cost = 0; SET jit_optimize_above_cost = 0;
            SELECT pg_jit_available(), sum(g * 2) FROM generate_series(1, 100) AS g;
            SELECT enumvals FROM pg_settings WHERE name IN ('io_method', 'wal_compression') ORDER BY name;
            ROLLBACK"""), "t|10100\n{sync,worker,io_uring}\n{pglz,lz4,zstd,on,off}")
        self.assertNotRegex(self.succeeds("/usr/lib/abreast/18/bin/pg_config"), "-fprofile|-flto")


class DebianCase(PackageCase):
    """With Debian's own postgresql-18 and pgvector."""

    def setUp(self):
        self.make_system("debian-mixed", [PACKAGES, released("0.2")])
        self.system.boot()

    def upgrade_stock(self, change):
        """Install Debian's package of the server as a later one, after a change to its unpacked files."""
        return self.succeeds(f"""
            cd /opt
            rm -rf newer
            dpkg-deb --raw-extract postgresql-18_*.deb newer
            sed -i "/^Version:/s/ .*/ $(dpkg-query -W -f '${{Version}}' postgresql-18)+next/" newer/DEBIAN/control
            (cd newer/usr/lib/postgresql/18/bin && {change})
            (cd newer && find usr -type f -exec md5sum {{}} + >DEBIAN/md5sums)
            dpkg-deb -Znone --build newer newer.deb
            apt-get install -y ./newer.deb""")

    def renumbering(self, release):
        """A command of sed's that makes Debian's programs name another release, in a text of the same length."""
        old = re.search(r"18\.\d+ \(Debian", self.succeeds("/usr/lib/postgresql/18/bin/pg_config --version"))[0]
        return f"s/{old}/{f'{release} (Debian'[:len(old)]}/g"

    def upgrade_stock_past_abreast(self):
        """Returns the release that the server then names.  As text, that sorts before Abreast's."""
        base = re.search(r"18\.(\d+)", self.succeeds("/usr/lib/abreast/18/bin/postgres --version"))[1]
        later = f"18.{int(base) + 10}"
        self.upgrade_stock(f"sed -i '{self.renumbering(later)}' *")
        return later
