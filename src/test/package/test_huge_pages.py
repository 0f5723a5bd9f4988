"""The check's count of huge pages.  The pool is a stand-in, since the real one is the whole machine's."""

from manual import blocks
from packages import DebianCase

CHECK = "sudo -u postgres /usr/lib/abreast/18/bin/abreast_check_move --to "

# The server then says that it has the pages, as it would if they were real.
AS_IF_IN_USE = """
    SET allow_system_table_mods = on;
    ALTER VIEW pg_settings RENAME TO true_settings;
    CREATE VIEW pg_catalog.pg_settings AS
        SELECT name, CASE name WHEN 'huge_pages_status' THEN 'on' ELSE setting END AS setting,
               source, boot_val, enumvals
        FROM true_settings"""


class HugePagesTest(DebianCase):
    def reserve(self, total, free):
        self.succeeds(f"""
            mountpoint -q /sys/kernel/mm/hugepages || mount -t tmpfs -o mode=755 pool /sys/kernel/mm/hugepages
            pool=/sys/kernel/mm/hugepages/hugepages-$(awk '/^Hugepagesize/ {{ print $2 }}' /proc/meminfo)kB
            mkdir -p $pool
            cd $pool
            echo 0 | tee resv_hugepages nr_overcommit_hugepages surplus_hugepages
            echo {total} >nr_hugepages
            echo {free} >free_hugepages""")

    def test_check_names_the_new_number(self):
        self.start_on_stock()
        self.follow("Install")
        self.sql("ALTER SYSTEM SET max_connections = 500")
        self.succeeds("pg_conftool 18 main set shared_preload_libraries pg_stat_statements")
        needs = {}
        for side, unit in (("Abreast", "abreast-18@main"), ("stock", "postgresql@18-main")):
            self.succeeds(f"systemctl start {unit}")
            self.runs_on(side)
            needs[side] = int(self.sql("SHOW shared_memory_size_in_huge_pages"))
        self.assertGreater(needs["Abreast"], needs["stock"])
        self.reserve(needs["stock"], free=0)
        self.succeeds(CHECK + "/usr/lib/abreast/18/bin")

        self.sql(AS_IF_IN_USE)
        self.assertIn("would leave them idle", self.fails(CHECK + "/usr/lib/abreast/18/bin"))
        self.succeeds("pg_conftool 18 main set huge_pages on")
        self.succeeds(CHECK + "/usr/lib/postgresql/18/bin")
        refusal = self.fails(blocks("switching.md", "Move to Abreast")[0])
        self.assertRegex(refusal, "needs {0} huge pages.*would not start; raise vm.nr_hugepages to {0}\n".format(
            needs["Abreast"]))
        self.reserve(needs["Abreast"], free=needs["Abreast"] - needs["stock"])
        self.succeeds(CHECK + "/usr/lib/abreast/18/bin")
