"""make pin, make review and WITHOUT, on a stand-in for PostgreSQL that has three mechanisms and can be compiled."""

import hashlib
import re

from .project import ProjectCase, make_tarball

CONFIGURE = """#!/bin/sh
PACKAGE_VERSION='%s'
tree=$(dirname "$0")
cat >GNUmakefile <<END
include $tree/src/backend/abreast/this_build.mk
folders = \\$(filter-out \\$(folders_left_out),core first second third)
world-bin:
\tcc -g -I$tree/src $tree/src/server.c \\$(folders:%%=$tree/src/backend/abreast/%%/code.c) -o server
END
"""
HEADER = """typedef struct Plan
{
\tint\t\t\tcost;
} Plan;
#ifndef SMALL
#define LIMIT /* one
\tand two */ 10
#endif
extern int helper(int n);
"""
SERVER = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "server.h"

static int\tcalls;

int
helper(int n)
{
\treturn n;
}

static void
inner(void)
{
\tputs("inner");
}

static void
skipped(void)
{
\tinner();
\t/* a comment */
\tputs("two  spaces");
}

static void
replaced(void)
{
\tputs("replaced");
}

static void
hooked(void)
{
\tputs("a");
\tputs("b");
\tputs("c");
}

static void
also_hooked(void)
{
\tputs("d");
\tputs("e");
}

int
main(void)
{
\tputs("start");
\thooked();
\talso_hooked();
\treturn 0;
}
"""
MECHANISM = """#include "server.h"
typedef int AbreastDescriptor;
int %(name)s(void) { return %(body)s; }
const AbreastDescriptor abreast_%(name)s_switch_descriptor = 0;
"""
FOLDERS = {
    "core": ("0", "", "0", "[core]\nsrc/server.h LIMIT"),
    "first": ("1", "", "helper(1)", "[first_switch]\nsrc/server.c skipped\n[always]\nsrc/server.c replaced"),
    "second": ("2", "first", "0", "[second_switch]\nsrc/server.h Plan"),
    "third": ("3", "", "0", "[third_switch]\nsrc/parser/ *"),
}
HOOKS = {
    "010-core": ('\tputs("start");\n', '\tputs("start");\n\tputs("core");\n'),
    "100-first": ('\tputs("b");\n', '\tputs("first");\n'),
    "200-second": ('\tputs("d");\n', '\tputs("d");\n\tputs("second");\n'),
    "300-third": ('\tputs("first");\n\tputs("c");\n', '\tputs("first");\n\tputs("c");\n\tputs("third");\n\tcalls++;\n'),
    "301-include": ("#include <stdlib.h>\n", "#include <stdlib.h>\n#include <stdint.h>\n"),
}
WHOLE = "start core a first c third d second e"


class PinCase(ProjectCase):
    def setUp(self):
        super().setUp()
        self.conf, self.new = self.repo / "config/upstream.conf", self.top / "new.tar.bz2"
        self.pin("18.6", self.release(self.tarball, "18.6"))
        server = self.repo / "src/backend/abreast"
        for name, (_, _, body, rests_on) in FOLDERS.items():
            (server / name).mkdir(parents=True)
            (server / name / "code.c").write_text(MECHANISM % {"name": name, "body": body})
            (server / name / "rests_on").write_text(rests_on + "\n")
        (server / "README").write_text("".join(f"| {name}/ | {number}xx | code | {uses} |\n"
                                               for name, (number, uses, _, _) in FOLDERS.items()))
        registry = self.repo / "src/include/abreast/registry.h"
        registry.parent.mkdir(parents=True)
        registry.write_text("".join(f"ABREAST_MECHANISM({name}_switch, off)\n" for name in FOLDERS))
        self.succeeds("make tree")
        for name, (old, new) in HOOKS.items():
            self.edit(self.tree / "src/server.c", old, new)
            self.succeeds(f"make patches PATCH={name}")
        self.edit(self.repo / "patches/010-core.patch", "Upstream:\n", "Upstream:\nNeeded-by: core\n")
        self.succeeds("config/assemble review.record")
        self.regression_test("true")

    def release(self, path, version, *changes):
        files = {"configure": CONFIGURE % version, "src/server.c": SERVER, "src/server.h": HEADER,
                 "src/parser/gram.y": "a: b;\n"}
        for old, new in changes:
            self.assertIn(old, "".join(files.values()))
            files = {name: text.replace(old, new) for name, text in files.items()}
        return make_tarball(path, version, more=files)

    def regression_test(self, command):
        (self.repo / "config/check").write_text(f"#!/bin/sh\n{command}\n")

    def move(self, *changes):
        self.release(self.new, "18.7", *changes)
        return self.succeeds(f"make pin VERSION=18.7 TARBALL={self.new}")

    def assert_server(self, output, left_out="", standing_down=""):
        self.assertEqual(" ".join(self.succeeds("build/obj/check/server").split()), output)
        header = (self.tree / "src/include/abreast/this_build.h").read_text()
        self.assertEqual(" ".join(re.findall(r"ABREAST_WITHOUT_(\w+)", header)).lower(), left_out)
        self.assertEqual(" ".join(re.findall(r'X\("(\w+)_switch", "stands down', header)), standing_down)


class StandDownTest(PinCase):
    def test_comments_spacing_and_includes_change_nothing(self):
        output = self.move(("/* a comment */\n\tputs(", "/*\n * other words\n */\n\tputs (\n"),
                           ("a: b;", "a:\n b; /**/"),
                           ("#include <string.h>\n", "#include <time.h>\n#include <string.h>\n"))
        self.assertNotRegex(output, "===|stands down|left out")
        self.assert_server(WHOLE)
        self.assertIn("<stdint.h>", (self.tree / "src/server.c").read_text())
        sha256 = hashlib.sha256(self.new.read_bytes()).hexdigest()
        self.assertEqual(self.conf.read_text(), f"upstream_version=18.7\nupstream_sha256={sha256}\n")

    def test_a_hook_at_the_end_of_a_file_that_has_grown(self):
        self.edit(self.tree / "src/server.c", "\treturn 0;\n}\n", "\treturn 0;\n}\nint ours;\n")
        self.edit(self.tree / "src/server.c", "#include <stdint.h>\n", "#include <stdint.h>\n#include <errno.h>\n")
        self.succeeds("make patches PATCH=301")
        self.move(("\treturn 0;\n}\n", "\treturn 0;\n}\nint theirs;\n"), ("<string.h>", "<strings.h>"))
        self.assertRegex((self.tree / "src/server.c").read_text(), "(?s)<errno.h>.*int ours;\nint theirs;")

    def test_each_kind_of_change_is_noticed(self):
        for change, expected in ((("two  spaces", "two spaces"), "first"), (("cost;", "cost, rows;"), "second"),
                                 (("a: b;", "a: c;"), "third"), (("*/ 10", "*/ 11"), "core first second third"),
                                 (("SMALL", "LARGE"), "core first second third"), (('"inner"', '""'), "first"),
                                 (("static void\nalso_hooked", "void\nalso_hooked"), "second"),
                                 (("skipped", "renamed"), "first")):
            with self.subTest(change):
                self.move(change)
                self.assert_server(WHOLE, standing_down=expected)

    def test_review(self):
        output = self.move(("two  spaces", "a new check"), ("cost;", "cost, rows;"))
        for text in (output, self.succeeds("make review")):
            self.assertRegex(text, r'(?s)=== src/server.c skipped, for first\n.*-\tputs\("two  spaces.*\+.*a new')
            self.assertIn("stands down: first_switch: PostgreSQL has changed skipped\n", text)
        self.succeeds("config/assemble review.record && make reviewed MECHANISMS=abreast.first_switch && make tree")
        self.assert_server(WHOLE, standing_down="second")
        self.fails("make reviewed MECHANISMS=fifth", 'no mechanism "fifth"')
        self.succeeds("make reviewed MECHANISMS=all && make tree")
        self.assert_server(WHOLE)

    def test_a_definition_that_has_gone_cannot_be_reviewed(self):
        self.assertIn("no longer there", self.move(("skipped", "renamed")))
        self.fails("make reviewed MECHANISMS=first", "lists src/server.c skipped, and PostgreSQL has no such")

    def test_a_new_hook_must_be_listed(self):
        self.succeeds("config/assemble review.verify")
        self.edit(self.tree / "src/server.c", "\treturn n;", "\treturn n + 0;")
        self.succeeds("make patches PATCH=200")
        self.fails("config/assemble review.verify", "second/rests_on lacks")

    def test_without_the_older_release(self):
        self.succeeds(f"rm -r build/* {self.tarball}")
        self.assertIn("read it whole", self.move(("two  spaces", "a new check")))
        self.assert_server(WHOLE, standing_down="first")


class LeaveOutTest(PinCase):
    def test_a_patch_that_fails_takes_those_that_need_it(self):
        before = [path.read_text() for path in sorted(self.repo.glob("patches/*"))]
        output = self.move(('"a"', '"fixed"'))
        self.assertRegex(output, r"100-first.patch does not apply:\n    src/server.c: the hunk .* does not fit")
        self.assertIn("left out: second (second_switch): it needs first\n", output)
        self.assertIn("fixed b c", " ".join(self.succeeds("build/obj/check/server").split()))
        self.assertEqual([path.read_text() for path in sorted(self.repo.glob("patches/*"))], before)

    def test_a_corrected_patch_comes_back(self):
        self.move(('"e"', '"fixed"'))
        self.assert_server("start core a first c third d fixed", "second")
        self.edit(self.tree / "src/server.c", '"fixed"', '"edited"')
        self.fails("make patches PATCH=300", "200-second.patch, which is left out")
        self.edit(self.tree / "src/server.c", '"edited"', '"fixed"')
        self.edit(self.repo / "patches/200-second.patch", '"e"', '"fixed"')
        self.succeeds(f"make pin VERSION=18.7 TARBALL={self.new}")
        self.assert_server("start core a first c third d second fixed", standing_down="second")
        self.assertFalse((self.repo / "config/left_out").exists())

    def test_a_hook_that_does_not_compile(self):
        self.assertIn("third does not compile: src/server.c", self.move(("calls", "renamed")))
        self.assert_server("start core a first c d second e", "third")

    def test_a_folder_that_calls_what_has_gone(self):
        self.move(("helper", "renamed"))
        self.assert_server("start core a b c third d e", "first second")

    def test_a_change_in_what_is_replaced_even_when_off(self):
        output = self.move(('"replaced"', '""'))
        self.assertIn("left out: first (first_switch): PostgreSQL has changed replaced", output)
        self.assert_server("start core a b c third d e", "first second")
        self.fails("rm config/left_out && make tree", 'run "make pin" to leave it out')
        self.succeeds(f"config/assemble review.record first && make pin VERSION=18.7 TARBALL={self.new}")
        self.assert_server(WHOLE)

    def test_without_core_it_is_plain_postgresql(self):
        self.assertIn("it is plain PostgreSQL", self.move(('"start"', '"begin"')))
        self.assert_server("begin a b c d e", "core first second third")

    def test_a_regression_that_nobody_is_blamed_for(self):
        self.regression_test("! build/obj/check/server | grep third")
        self.assertIn("the regression tests fail with it", self.move())
        self.assert_server("start core a b c d e", "first second third")

    def test_a_fault_that_is_not_ours_leaves_nothing_out(self):
        self.regression_test("false")
        self.release(self.new, "18.7", ('"e"', '"fixed"'))
        self.fails(f"make pin VERSION=18.7 TARBALL={self.new}", "fail even with nothing of Abreast's")
        self.assertEqual(self.succeeds("grep -v '#' config/left_out"), "second: patch 200 does not apply\n")

    def test_by_request(self):
        self.succeeds("WITHOUT=first_switch config/build check world-bin")
        self.assert_server("start core a b c third d e", "first second")
        self.succeeds("WITHOUT=all config/build check world-bin")
        self.assert_server("start core a b c d e", "first second third")
        self.succeeds("config/build check world-bin")
        self.assert_server(WHOLE)
        self.fails("make tree WITHOUT=core", "which every build has")
        self.fails("make tree WITHOUT=second,frist", 'no mechanism "frist"')

    def test_a_part_must_need_those_whose_lines_it_changes(self):
        self.succeeds("config/assemble parts.verify")
        self.succeeds("""sed -i 's/^ \\(\\tputs("first");\\)/-\\1\\n+\\tputs("1");/' patches/300-third.patch""")
        self.fails("config/assemble parts.verify", "so third must need first")


class InputTest(PinCase):
    def test_download_with_a_known_sum(self):
        sha256 = self.release(self.new, "18.7")
        self.program("curl", f'while [ "$1" != -o ]; do shift; done; cp {self.new} "$2"')
        self.assertIn("18.7 works", self.succeeds(f"make pin VERSION=18.7 SHA256={sha256}"))
        self.assertTrue((self.cache / "postgresql-18.7.tar.bz2").exists())

    def test_bad_input_leaves_the_pin(self):
        before = self.conf.read_text()
        self.release(self.new, "18.7")
        self.fails("make pin", "name a minor release of PostgreSQL 18")
        self.fails("make pin VERSION=19.0", "name a minor release of PostgreSQL 18")
        self.fails("make pin VERSION=18.7 SHA256=abc", "64 hexadecimal digits")
        self.fails("make pin VERSION=18.7", "could not get postgresql-18.7")
        self.fails(f"make pin VERSION=18.8 TARBALL={self.new}", "does not hold PostgreSQL 18.8")
        self.fails(f"make pin VERSION=18.7 TARBALL={self.new} SHA256={hashlib.sha256().hexdigest()}", "its sha256 is")
        self.edit(self.tree / "src/alpha.c", "line 1\n", "unsaved\n")
        self.assertIn("make patches", self.succeeds(f"! make pin VERSION=18.7 TARBALL={self.new}"))
        self.assertEqual(self.conf.read_text(), before)
