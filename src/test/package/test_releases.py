"""When Debian's PostgreSQL is of a later minor release than Abreast."""

from manual import blocks
from packages import LOG, PACKAGES, DebianCase


class LaterReleaseTest(DebianCase):
    def setUp(self):
        super().setUp()
        self.start_on_stock()
        self.follow("Install")

    def stock_has_stepped_in(self, later):
        self.runs_on("stock")
        self.assertRegex(self.sql("SHOW server_version"), f"^{later} ")
        self.assertIn(f"Debian's PostgreSQL {later} runs in place of Abreast", self.succeeds(f"cat {LOG}; : >{LOG}"))

    def level_again(self):
        self.upgrade_stock("true")
        self.succeeds("systemctl restart postgresql")
        self.runs_on("Abreast")
        self.assertNotIn("in place of Abreast", self.succeeds(f"cat {LOG}"))

    def test_step_down_is_refused(self):
        later = self.upgrade_stock_past_abreast()
        self.assertIn(f"the cluster is on PostgreSQL {later}", self.fails(blocks("switching.md", "Move to Abreast")[0]))
        self.assertIn(f"Debian's PostgreSQL is {later}, and Abreast is built on 18.",
                      self.fails(f"apt-get install -y {PACKAGES}/abreast-18-default_*.deb"))
        self.assertEqual(self.succeeds("dpkg-divert --list abreast-18-default; dpkg --audit"), "")
        self.succeeds("systemctl restart postgresql")
        self.runs_on("stock")

    def test_moved_cluster_falls_back(self):
        self.follow("Move to Abreast")
        later = self.upgrade_stock_past_abreast()
        self.stock_has_stepped_in(later)
        self.assertIn("runs in place of Abreast", self.succeeds(f"dpkg -i {PACKAGES}/abreast-18_*.deb"))

        self.succeeds("systemctl mask --now postgresql@18-main; systemctl start abreast-18@main")
        self.stock_has_stepped_in(later)
        self.level_again()

    def test_default_falls_back(self):
        self.follow("In place of Debian's server")
        # A server that systemd does not know of outlasts the upgrade, and remembers its program.
        pg_ctl = "sudo -u postgres /usr/lib/postgresql/18/bin/pg_ctl -D /var/tmp/loose -s"
        self.succeeds(f"{pg_ctl} initdb -o --no-sync; {pg_ctl} -l /var/tmp/loose/log -o '-p 5439' start")
        self.assertEqual(self.side(5439), "Abreast")

        later = self.upgrade_stock_past_abreast()
        self.stock_has_stepped_in(later)
        self.succeeds(f"{pg_ctl} -l /var/tmp/loose/log restart")
        self.assertEqual(self.side(5439), "stock")
        self.succeeds(f"{pg_ctl} stop")
        self.assertIn(later, self.succeeds("/usr/lib/postgresql/18/bin/initdb --version"))

        # An upgrade of Abreast is no step down, even if it does not catch up.
        self.succeeds(f"dpkg -i {PACKAGES}/abreast-18_*.deb {PACKAGES}/abreast-18-default_*.deb")
        self.level_again()

    def test_older_cluster_is_upgraded_by_stock(self):
        self.follow("In place of Debian's server")
        later = self.upgrade_stock_past_abreast()
        # pg_upgrade wants the clients to be of that release too.
        self.succeeds("cd /usr/lib/postgresql/18/bin; "
                      f"sed -i '{self.renumbering(later)}' pg_dump pg_dumpall pg_restore psql vacuumdb")
        older = min(self.succeeds("ls /usr/lib/postgresql").split())
        self.succeeds(f"pg_createcluster {older} old --port 5439 --start")
        self.sql("CREATE TABLE old AS SELECT generate_series(1, 100) AS n", port=5439)
        self.succeeds(f"pg_upgradecluster -v 18 --method upgrade {older} old")
        self.assertEqual((self.side(5439), self.sql("SELECT sum(n) FROM old", port=5439)), ("stock", "5050"))
