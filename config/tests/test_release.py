"""make dist."""

import os

from . import project
from .project import ProjectCase


class DistTest(ProjectCase):
    def patch(self, name, old, new):
        self.succeeds("make tree")
        self.edit(self.tree / "src/alpha.c", old, new)
        self.succeeds(f"make patches PATCH={name}")

    def setUp(self):
        super().setUp()
        for name in (".ci", "bench", "contrib", "debian", "doc", "src/__pycache__"):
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
