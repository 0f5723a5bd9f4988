"""What the packages hold."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from manual import WORK


def output(*command):
    return subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout


class ContentsTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.root = Path(folder.name)
        (cls.package,) = WORK.glob("dist/abreast-18_*.deb")
        subprocess.run(["dpkg-deb", "--extract", cls.package, cls.root], check=True)

    def test_libraries_are_found_without_an_rpath(self):
        files = [*self.root.glob("usr/lib/abreast/18/bin/*"), *self.root.rglob("*.so*")]
        sections = output("readelf", "--dynamic", *files)
        self.assertIn("[libpq-abreast.so.5]", sections)
        self.assertEqual([line for line in sections.splitlines()
                          if "RPATH" in line or "RUNPATH" in line or "[libpq.so" in line], [])

    def test_our_programs_have_manual_pages(self):
        programs = {path.name for path in self.root.glob("usr/**/*bin/abreast_*")}
        self.assertIn("abreast_check_move", programs)
        self.assertEqual({path.name.split(".")[0] for path in self.root.glob("usr/share/man/*/*")}, programs)

    def test_maintainer_is_no_placeholder(self):
        self.assertRegex(output("dpkg-deb", "--field", self.package, "Maintainer"), r"^.+ <\S+@(?!example\.)\S+>$")
