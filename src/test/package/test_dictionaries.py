"""Files that decide what is indexed and stored stay in force."""

from packages import PACKAGES, DebianCase, released

SHARE = "/usr/share/postgresql/18"


class DictionaryTest(DebianCase):
    def setUp(self):
        super().setUp()
        self.succeeds(f"""
            printf 'w\\tv\\n' >>{SHARE}/tsearch_data/unaccent.rules
            echo elephant >>{SHARE}/tsearch_data/english.stop
            echo 'OURS 3600' >>{SHARE}/timezonesets/Default""")
        self.start_on_stock()
        self.sql("""
            CREATE EXTENSION unaccent;
            CREATE FUNCTION plain(text) RETURNS text LANGUAGE sql IMMUTABLE RETURN unaccent($1);
            CREATE TABLE names (name text);
            CREATE UNIQUE INDEX ON names (plain(name));
            INSERT INTO names VALUES ('wiki')""")

    def edits_are_in_force(self):
        self.runs_on("Abreast")
        self.assertEqual(self.sql("""
            SET enable_seqscan = off; SET timezone = UTC;
            SELECT name FROM names WHERE plain(name) = plain('wiki');
            SELECT to_tsvector('english', 'elephant cats'), '2020-01-01 12:00 OURS'::timestamptz::time"""),
                         "wiki\n'cat':2|11:00:00")

    def dictionary_reads(self, name):
        return self.sql(f"CREATE TEXT SEARCH DICTIONARY {name} (TEMPLATE = synonym, SYNONYMS = {name});"
                        f"SELECT ts_lexize('{name}', 'pg')")

    def test_edits_before_and_after_the_move(self):
        self.follow("Install")
        self.follow("Move to Abreast")
        self.edits_are_in_force()
        self.succeeds(f"echo pg later >{SHARE}/tsearch_data/later.syn")
        self.assertEqual(self.dictionary_reads("later"), "{later}")

        # Neither a new installation of Abreast nor its removal touches Debian's files.
        self.succeeds(f"dpkg -i {PACKAGES}/abreast-18_*.deb")
        self.edits_are_in_force()
        self.follow("Move back")
        self.succeeds(f"dpkg --purge abreast-18; [ ! -e /usr/share/abreast ]; [ -e {SHARE}/tsearch_data/later.syn ]")
        self.assertEqual(self.sql("SELECT plain('wiki')"), "viki")

    def test_upgrade_from_release_0_2_keeps_files_in_either_folder(self):
        self.follow("Install", folder=released("0.2"), manual="0.2")
        self.follow("Move to Abreast", manual="0.2")
        self.assertEqual(self.sql("SELECT plain('wiki')"), "wiki")
        self.succeeds("echo pg mine >/usr/share/abreast/18/postgresql/tsearch_data/mine.syn")
        self.follow("Install")
        self.succeeds("systemctl restart postgresql")
        self.edits_are_in_force()
        self.assertEqual(self.dictionary_reads("mine"), "{mine}")

        # That package has files where today's has links to Debian's folders.
        self.succeeds(f"""
            dpkg -i {released("0.2")}/abreast-18_*.deb
            grep OURS {SHARE}/timezonesets/Default""")
