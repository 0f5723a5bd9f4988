"""config/image, with buildah, on a base that is made here."""

import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path

from manual import SOURCE, WORK

STORE = WORK / "obj/images"
ENVIRONMENT = os.environ | {"BUILDAH_ISOLATION": "chroot", "CONTAINERS_STORAGE_CONF": str(STORE / "storage.conf")}
VISIT = """
    pg_ctl -s -l $PGDATA/log -o '-h ""' -t 300 start || { cat $PGDATA/log; exit 1; }
    psql -XAtq -U $POSTGRES_USER postgres -c 'SET client_min_messages = warning' \
        -c 'CREATE TABLE IF NOT EXISTS visits (on_abreast boolean)' \
        -c "INSERT INTO visits VALUES (version() LIKE '%Abreast%')" -c 'TABLE visits' -c 'SHOW work_mem'
    pg_ctl -s stop
"""
USE_MOUNTED = """
    pg_ctl -s -l $PGDATA/log -o '-h ""' -t 300 start || { cat $PGDATA/log; exit 1; }
    psql -XAtq -U $POSTGRES_USER postgres -v ON_ERROR_STOP=1 -c BEGIN -c 'CREATE EXTENSION mounted' \
        -c 'CREATE TEXT SEARCH DICTIONARY words (TEMPLATE = synonym, SYNONYMS = mounted)' \
        -c "SELECT round(miles('(0,0)', '(0,1)')), ts_lexize('words', 'pg'), to_tsvector('english', 'the cats')" \
        -c "SELECT version() LIKE '%Abreast%'" -c ROLLBACK
    pg_ctl -s stop
"""
MOUNTED = {
    "extension/mounted.control": "default_version = 1",
    "extension/mounted--1.sql": "CREATE FUNCTION miles(point, point) RETURNS float8 "
                                "AS '$libdir/mounted', 'geo_distance' LANGUAGE C",
    "tsearch_data/mounted.syn": "pg postgresql",
    "tsearch_data/english.stop": "cats",
}


class ImageTest(unittest.TestCase):
    def succeeds(self, *command, **variables):
        done = subprocess.run(command, env=ENVIRONMENT | variables, text=True, capture_output=True)
        self.assertEqual(done.returncode, 0, f"{command}\n{done.stdout}{done.stderr}")
        return done.stdout.strip()

    def make_base(self):
        base = self.succeeds("buildah", "from", "scratch")
        root = Path(self.succeeds("buildah", "mount", base))
        self.succeeds("cp", "-a", f"{WORK}/obj/debian-mixed/.", root)
        shutil.copy(SOURCE / "src/test/package/entry_point", root / "usr/local/bin")
        with open(root / "usr/share/postgresql/18/postgresql.conf.sample", "a") as sample:
            sample.write("work_mem = 7MB\n")
        self.succeeds("buildah", "config", "--entrypoint", '["entry_point"]', "--cmd", "postgres", "--port", "5432",
                      "--stop-signal", "SIGINT", "--volume", "/var/lib/postgresql", "--env", "POSTGRES_USER=shop",
                      "--env", "PGDATA=/var/lib/postgresql/18/data", "--env", "LANG=C.UTF-8",
                      "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/usr/lib/postgresql/18/bin", base)
        self.succeeds("buildah", "commit", "--quiet", "--rm", base, "localhost/base")

    def configuration(self, image):
        described = json.loads(self.succeeds("buildah", "inspect", "--type", "image", image))["OCIv1"]["config"]
        described.pop("Labels", None)
        return described

    def mounts(self):
        library = WORK / "obj/debian-mixed/usr/lib/postgresql/18/lib/earthdistance.so"
        yield f"--volume={library}:/usr/lib/postgresql/18/lib/mounted.so:ro"
        for name, text in MOUNTED.items():
            file = STORE / Path(name).name
            file.write_text(text + "\n")
            yield f"--volume={file}:/usr/share/postgresql/18/{name}:ro"

    def visit(self, image, script=VISIT, options=()):
        container = self.succeeds("buildah", "from", "--pull-never", image)
        return self.succeeds("buildah", "run", "--volume", f"{STORE}/volume:/var/lib/postgresql", *options, container,
                             "--", *self.configuration(image)["Entrypoint"], "sh", "-ec", script).split()

    def test_image_stands_in_for_its_base(self):
        shutil.rmtree(STORE, ignore_errors=True)
        (STORE / "volume").mkdir(parents=True)
        (STORE / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{STORE}/graph"\nrunroot = "{STORE}/run"\n')
        self.addCleanup(shutil.rmtree, STORE)
        self.make_base()
        self.succeeds(SOURCE / "config/image", BASE="localhost/base", IMAGE="localhost/abreast", ENGINE="buildah")

        self.assertEqual(self.configuration("localhost/abreast"), self.configuration("localhost/base"))
        self.assertEqual(self.visit("localhost/abreast"), ["t", "7MB"])
        self.assertEqual(self.visit("localhost/base"), ["t", "f", "7MB"])
        for image, on_abreast in (("localhost/base", "f"), ("localhost/abreast", "t")):
            self.assertEqual(self.visit(image, USE_MOUNTED, self.mounts()), ["69|{postgresql}|'the':1", on_abreast])
