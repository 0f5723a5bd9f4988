"""make dist and make pin."""

import hashlib
import os

from . import project
from .project import ALPHA, ProjectCase, make_tarball


class ReleaseCase(ProjectCase):
    def patch(self, name, old, new):
        self.succeeds("make tree")
        self.edit(self.tree / "src/alpha.c", old, new)
        self.succeeds(f"make patches PATCH={name}")


class DistTest(ReleaseCase):
    def setUp(self):
        super().setUp()
        for name in ("bench", "contrib", "debian", "doc", "src/__pycache__"):
            (self.repo / name).mkdir()
        for name in (".clang-tidy", "COPYRIGHT", "Containerfile", "README.md", "src/ours.c", "src/__pycache__/litter"):
            (self.repo / name).touch()

    def test_tarball_builds_offline(self):
        self.patch("100-one", "line 5\n", "line five\n")
        tarball = self.succeeds("make dist").strip()
        self.assertNotRegex(self.succeeds(f"tar -tf {tarball}"), "litter|/build/[^ ]|alpha")
        self.succeeds(f"tar -xf {tarball} && mv {self.tarball} upstream.tar.bz2", cwd=self.top)
        (unpacked,) = self.top.glob("abreast-*")
        self.assertIn("built", self.succeeds(f"mkdir build && make TARBALL={self.top}/upstream.tar.bz2", cwd=unpacked))
        self.assertIn("line five", (unpacked / "build/tree/src/alpha.c").read_text())

    def test_unsaved_edits_are_not_left_out(self):
        self.succeeds("make tree")
        self.edit(self.tree / "src/alpha.c", "line 5\n", "line five\n")
        self.assertIn("would lack these edits", self.succeeds("! make dist"))

    def test_nothing_of_the_project_is_left_out(self):
        packed = (project.SOURCE / "config/dist").read_text().split()
        left_out = {name for name in os.listdir(project.SOURCE) if name[0] != "." and name not in packed}
        self.assertLessEqual(left_out, {"build", "GNUmakefile"})


class PinTest(ReleaseCase):
    def setUp(self):
        super().setUp()
        for name, line in (("100-one", 5), ("200-two", 20), ("300-three", 35)):
            self.patch(name, f"line {line}\n", f"line {line}\nours\n")
        self.new = self.top / "new.tar.bz2"
        self.conf = self.repo / "config/upstream.conf"

    def test_every_patch_applies(self):
        sha256 = make_tarball(self.new, "18.7", "a new first line\n" + ALPHA)
        output = self.succeeds(f"make pin VERSION=18.7 TARBALL={self.new}")
        self.assertEqual(output.count(": applies\n    review src/alpha.c, which upstream changed in 1 place\n"), 3)
        self.assertEqual(self.conf.read_text(), f"upstream_version=18.7\nupstream_sha256={sha256}\n")
        self.succeeds(f"make tree TARBALL={self.new}")
        self.assertRegex((self.tree / "src/alpha.c").read_text(), "(?s)^a new first line.*line 35\nours")

    def test_each_patch_that_needs_a_hand_is_named(self):
        make_tarball(self.new, "18.7", ALPHA.replace("line 6\n", "line six\n") + ALPHA[ALPHA.index("line 33"):])
        before = [path.read_text() for path in sorted(self.repo.glob("patches/*"))]
        self.fails(f"make pin VERSION=18.7 TARBALL={self.new}",
                   r"(?s)100-one.patch: NEEDS A HAND\n    src/alpha.c: the hunk at line 4 does not fit.*"
                   r"200-two.patch: applies.*300-three.patch: NEEDS A HAND\n.* fits in several places")
        self.assertIn("=18.7", self.conf.read_text())
        self.assertEqual([path.read_text() for path in sorted(self.repo.glob("patches/*"))], before)

    def test_download_with_a_known_sum(self):
        sha256 = make_tarball(self.new, "18.7")
        self.program("curl", f'while [ "$1" != -o ]; do shift; done; cp {self.new} "$2"')
        self.assertIn("every patch applies", self.succeeds(f"make pin VERSION=18.7 SHA256={sha256}"))
        self.assertTrue((self.cache / "postgresql-18.7.tar.bz2").exists())

    def test_bad_input_leaves_the_pin(self):
        before = self.conf.read_text()
        make_tarball(self.new, "18.7")
        self.fails("make pin", "name a minor release of PostgreSQL 18")
        self.fails("make pin VERSION=19.0", "name a minor release of PostgreSQL 18")
        self.fails("make pin VERSION=18.7 SHA256=abc", "64 hexadecimal digits")
        self.fails("make pin VERSION=18.7", "could not get postgresql-18.7")
        self.fails(f"make pin VERSION=18.8 TARBALL={self.new}", "does not hold PostgreSQL 18.8")
        self.fails(f"make pin VERSION=18.7 TARBALL={self.new} SHA256={hashlib.sha256().hexdigest()}", "its sha256 is")
        self.edit(self.tree / "src/alpha.c", "line 1\n", "unsaved\n")
        self.assertIn("make patches", self.succeeds(f"! make pin VERSION=18.7 TARBALL={self.new}"))
        self.assertEqual(self.conf.read_text(), before)
