"""What hangs on Debian's unit and package stays with a cluster that moves."""

from packages import PACKAGES, DebianCase, released

BACKUPS = "pg_basebackup@18-main.timer pg_dump@18-main.timer pg_compresswal@18-main.timer pg_receivewal@18-main.service"

DROP_INS = """
    cd /etc/systemd/system
    mkdir postgresql@.service.d postgresql@18-main.service.d
    printf '[Service]\\nLimitNOFILE=7000\\nLimitCORE=5000' >postgresql@.service.d/all.conf
    printf '[Service]\\nLimitCORE=1\\n' >postgresql@.service.d/override.conf
    cat >postgresql@18-main.service.d/override.conf <<'END'
[Service]
LimitNOFILE=7777
ExecStartPre=/bin/sh -c 'echo %i %I 100%%i >/run/started'
ExecStart=
ExecStart=-/usr/bin/nice -n 7 \\
    /usr/bin/pg_ctlcluster --skip-systemctl-redirect %i start
END
"""


class UnitTest(DebianCase):
    def setUp(self):
        super().setUp()
        self.start_on_stock()
        self.succeeds(f"{DROP_INS}\nsystemctl enable {BACKUPS}")

    def keeps_everything(self, side):
        self.runs_on(side)
        self.wait_for("SELECT state FROM pg_stat_replication WHERE application_name ~ 'receivewal'", "streaming")
        self.assertEqual(self.succeeds(f"systemctl is-active {BACKUPS}").split(), ["active"] * 4)
        limits = self.sql("SELECT pg_read_file('/proc/self/limits')")
        self.assertRegex(limits, r"Max core file size +5000 (?s:.*)Max open files +7777 ")
        self.assertEqual(self.sql("SELECT split_part(pg_read_file('/proc/self/stat'), ' ', 19)"), "7")
        self.assertEqual(self.succeeds("cat /run/started"), "18-main 18/main 100%i")

        started = self.sql("SELECT pg_postmaster_start_time()")
        self.succeeds("""
            rm -rf /var/backups/postgresql/18-main/*.dump /var/backups/postgresql/18-main/*.backup
            sudo -u postgres psql -c CHECKPOINT
            systemctl start pg_dump@18-main pg_basebackup@18-main pg_compresswal@18-main
            ls /var/backups/postgresql/18-main/*.dump/postgres.dump /var/backups/postgresql/18-main/*.backup/base*""")
        self.assertEqual(self.sql("SELECT pg_postmaster_start_time()"), started)

    def test_move_keeps_them(self):
        self.follow("Install")
        self.follow("Move to Abreast")
        self.reboot()
        self.keeps_everything("Abreast")
        self.follow("Move back")
        self.keeps_everything("stock")

    def test_move_of_release_0_2_gets_them_back(self):
        self.follow("Install", folder=released("0.2"), manual="0.2")
        self.follow("Move to Abreast", manual="0.2")
        self.reboot()
        self.assertEqual(self.fails(f"systemctl is-active {BACKUPS}").split(), ["inactive"] * 4)
        self.sql("CREATE EXTENSION abreast")
        self.follow("Install")
        self.follow("Upgrade Abreast")
        self.keeps_everything("Abreast")
        self.reboot()
        self.keeps_everything("Abreast")
        self.succeeds("systemctl is-active abreast-18@main")

        self.follow("A unit of its own")
        self.reboot()
        self.keeps_everything("Abreast")
        self.succeeds("systemctl is-active postgresql@18-main")


class PurgeTest(DebianCase):
    def stock_must_stay(self):
        self.assertIn("postgresql-18 must stay while these clusters are on Abreast: 18/main",
                      self.fails("apt-get purge -y postgresql-18"))

    def test_purge_of_stock_spares_a_moved_cluster(self):
        self.start_on_stock()
        self.follow("Install")
        self.follow("Move to Abreast")
        self.stock_must_stay()
        self.runs_on("Abreast")
        self.succeeds("systemctl stop postgresql@18-main")
        self.stock_must_stay()

        # Someone who has removed the package already can still purge what is left of it.
        self.succeeds("dpkg --remove postgresql-18; systemctl start abreast-18@main")
        self.assertEqual(self.sql("SELECT to_tsvector('english', 'the cats')"), "'cat':2")
        self.succeeds("systemctl disable abreast-18@main")
        self.stock_must_stay()
        self.runs_on("Abreast")

        self.succeeds("systemctl stop abreast-18@main; apt-get install -y /opt/postgresql-18_*.deb")
        self.succeeds(f"apt-get install -y {PACKAGES}/abreast-18-default_*.deb")
        self.stock_must_stay()
        self.succeeds("pg_dropcluster --stop 18 main; apt-get purge -y postgresql-18")
        self.succeeds("apt-get remove -y abreast-18; apt-get install -y /opt/postgresql-18_*.deb")
