"""Editing the assembled tree, and writing the edits back."""

import random

from patching import Weave

from .project import ALPHA, ProjectCase, make_tarball


class PatchesTest(ProjectCase):
    def setUp(self):
        super().setUp()
        self.succeeds("make tree")
        self.alpha = self.tree / "src/alpha.c"
        self.first = self.repo / "patches/100-first.patch"
        self.edit(self.alpha, "line 5\n", "line 5\nfirst\n")
        self.succeeds("make patches PATCH=100-first")

    def survives_reassembly(self):
        before = {path: path.read_text() for path in self.tree.rglob("*.c")}
        self.succeeds("rm -r build/tree && make tree")
        self.assertEqual({path: path.read_text() for path in self.tree.rglob("*.c")}, before)

    def test_context_grows_until_it_is_unambiguous(self):
        self.assertTrue(self.first.read_text().endswith("@@\n line 4\n line 5\n+first\n line 6\n line 7\n"))
        (self.tree / "src/beta.c").write_text("{\nx\n}\n" * 2 + "{\ny\n}\n" + "{\nx\n}\n" * 2)
        self.succeeds("make patches PATCH=200-second")
        self.assertGreater((self.repo / "patches/200-second.patch").read_text().count("\n "), 6)
        self.survives_reassembly()

    def test_hunks_name_their_function(self):
        self.edit(self.alpha, "line 10\n", "static void\nOuter(int x)\n{\nretry:\n")
        self.succeeds("make patches")
        self.edit(self.alpha, "line 20\n", "second\n")
        self.succeeds("make patches PATCH=200-second")
        self.assertIn(" @@ Outer(int x)\n", (self.repo / "patches/200-second.patch").read_text())

    def test_edits_find_their_patch(self):
        self.edit(self.alpha, "line 30\n", "second\n")
        self.succeeds("make patches PATCH=200-second")
        self.edit(self.alpha, "first\n", "first, amended\n")
        self.assertEqual(self.succeeds("make patches"), "wrote patches/100-first.patch\n")
        self.edit(self.alpha, "line 20\n", "")
        self.fails("make patches", "cannot tell which patch")
        self.assertEqual(self.succeeds("make patches PATCH=200"), "wrote patches/200-second.patch\n")
        self.survives_reassembly()

    def test_our_files_go_both_ways(self):
        (self.repo / "src/ours.c").write_text("one\n")
        self.succeeds("make tree")
        self.edit(self.tree / "src/ours.c", "one", "two")
        (self.tree / "src/new.c").write_text("new\n")
        self.succeeds("make patches")
        self.assertEqual((self.repo / "src/ours.c").read_text(), "two\n")
        (self.repo / "src/new.c").unlink()
        self.succeeds("make tree")
        self.assertFalse((self.tree / "src/new.c").exists())

    def test_only_changed_files_are_touched(self):
        written = self.alpha.stat().st_mtime_ns
        (self.repo / "src/ours.c").write_text("one\n")
        self.succeeds("make tree")
        self.assertEqual(self.alpha.stat().st_mtime_ns, written)
        self.first.unlink()
        self.succeeds("make tree")
        self.assertEqual(self.alpha.read_text(), ALPHA)

    def test_no_step_loses_an_edit(self):
        self.edit(self.alpha, "line 30\n", "unsaved\n")
        self.succeeds("make tree clean")
        self.edit(self.first, "+first", "+pulled")
        self.succeeds("make tree")
        self.assertRegex(self.alpha.read_text(), "(?s)pulled.*unsaved")

        self.edit(self.alpha, "pulled", "mine")
        self.edit(self.first, "+pulled", "+theirs")
        self.fails("make tree", "changed both in build/tree and in the repository")
        self.assertIn("make patches", self.succeeds("! make distclean"))
        self.pin("18.7", make_tarball(self.cache / "postgresql-18.7.tar.bz2", "18.7"))
        self.assertIn("the pin has moved", self.succeeds("! make tree"))
        self.assertRegex(self.alpha.read_text(), "(?s)mine.*unsaved")

    def test_patch_that_needs_fuzz_changes_nothing(self):
        before = self.alpha.read_text()
        self.edit(self.first, " line 6\n", " line six\n")
        self.fails("make tree", "100-first.patch does not apply without fuzz")
        self.assertEqual(self.alpha.read_text(), before)
        self.edit(self.first, " line six\n", " line 6\n")
        self.survives_reassembly()

    def test_header_is_required_and_kept(self):
        self.assertIn('needs a "Subject:" line', self.succeeds("! make lint LINTERS=patches"))
        self.edit(self.first, "Subject:\nWhy:\nUpstream:\n", "Subject: a\nWhy: b\nUpstream: c\n")
        self.edit(self.alpha, "first", "amended")
        self.succeeds("make patches && make lint LINTERS=patches")

    def test_our_file_may_not_replace_upstreams(self):
        (self.repo / "src/beta.c").write_text("copy\n")
        self.fails("make tree", "would replace a file of PostgreSQL's")

    def test_random_edits_leave_a_series_that_gives_the_file(self):
        rng = random.Random(1)
        text = ALPHA.encode()
        weave = Weave("alpha.c", text)
        for step in range(100):
            lines = text.splitlines(keepends=True)
            at = rng.randrange(len(lines) + 1)
            lines[at:at + rng.randrange(3)] = [b"%d\n" % (step % 7)] * rng.randrange(3)
            text = b"".join(lines)
            weave.absorb(text, rng.choice("abc"))
            self.assertEqual((weave.before("a"), weave.before("d")), (ALPHA.encode(), text))
