"""The linters of calls and of invariant labels."""

from .project import ProjectCase


class StructureTest(ProjectCase):
    def setUp(self):
        super().setUp()
        self.server = self.repo / "src/backend/abreast"
        for folder in ("core", "high", "low"):
            (self.server / folder).mkdir(parents=True)
            (self.server / folder / "Makefile").touch()
            (self.server / folder / "README").write_text(f"Title\n\n{folder.upper()}-1.  It holds.\n")
        (self.server / "README").write_text("| high/ | 1xx | Some code | low |\n| low/ | 15x | More code | |\n")

    def calls(self, **callees):
        """Lint files that are given as folder_name, each with a function of that name."""
        for name, others in callees.items():
            path = self.server / (name.replace("_", "/") + ".c")
            body = "".join(f"void {other}(void); {other}();" for other in others.split())
            path.write_text(f"void {name}(void) {{ {body} }}\n")
            self.succeeds(f"cc -c {path.name}", cwd=path.parent)
        return f"python3 config/structure.py calls {self.server}"

    def test_calls_go_one_way(self):
        self.succeeds(self.calls(high_a="low_a core_a", low_a="core_a", low_b="", core_a=""))
        self.assertIn("does not let low/ use high/", self.succeeds("! " + self.calls(low_b="high_a")))

    def test_circle_through_three_files(self):
        report = self.succeeds("! " + self.calls(low_a="low_b", low_b="low_c", low_c="low_a"))
        self.assertRegex(report, "^a circle of calls: .*low/b.c calls low_c in low/c.c")

    def test_patch_is_filed_with_the_code_that_it_uses(self):
        lint = self.calls(high_a="", low_a="", core_a="")
        header = self.repo / "src/include/abreast/some.h"
        header.parent.mkdir(parents=True)
        header.write_text("extern void low_a(void);\n#define LOW_MACRO 1\n")

        def filed(number, code):
            for old in self.repo.glob("patches/*.patch"):
                old.unlink()
            (self.repo / "patches").mkdir(exist_ok=True)
            (self.repo / f"patches/{number}-hook.patch").write_text(f"--- a/x\n+++ b/x\n@@ -0,0 +1 @@\n+{code}\n")
            return lint

        for number, code in (("100", "high_a(); low_a();"), ("150", "LOW_MACRO"), ("100", "theirs(); /* low_a */")):
            self.succeeds(filed(number, code))
        for number, code, folder in (("100", "low_a();", "low"), ("100", "LOW_MACRO", "low"),
                                     ("150", "high_a();", "high"), ("150", "core_a();", "core")):
            self.assertIn(f"uses only the code of {folder}/", self.succeeds("! " + filed(number, code)))

    def make_rooms(self):
        for room in ("front", "back"):
            (self.server / "low" / room).mkdir()
        (self.server / "low/README").write_text("| front/ | Some code | back |\n| back/ | More code | |\n")

    def test_rooms_are_used_one_way(self):
        self.make_rooms()
        self.succeeds(self.calls(low_door="low_front_a", low_front_a="low_back_a", low_front_b="", low_back_a="low_a",
                                 low_a="low_b", low_b=""))
        self.assertIn("does not let back/ use front/", self.succeeds("! " + self.calls(low_back_b="low_front_b")))
        self.assertIn("though a room uses low/b.c", self.succeeds("! " + self.calls(low_b="low_front_b")))

    def test_private_header_stays_in_its_room(self):
        self.make_rooms()
        lint = self.calls(low_front_a="", low_back_a="")
        (self.server / "low/back/private.h").touch()
        (self.server / "low/back/a.c").write_text('#include "private.h"\n')
        self.succeeds(lint)
        (self.server / "low/front/a.c").write_text('#include "../back/private.h"\n')
        (self.server / "low/back/back.h").write_text('#include "private.h"\n')
        self.assertRegex(self.succeeds(f"! {lint}"), "(?s)back/back.h includes.*front/a.c includes low/back/private.h")

    def test_room_has_a_readme_with_its_folders_labels(self):
        lint = "python3 config/structure.py labels"
        self.make_rooms()
        (self.server / "low/back/Makefile").touch()
        self.assertIn("low/back/README is missing", self.succeeds(f"! {lint}"))
        (self.server / "low/back/README").write_text("Title\n\nLOW-2.  It holds.\n")
        (self.server / "low/a.c").write_text("/* It holds (LOW-2). */\n")
        self.succeeds(lint)

    def test_width(self):
        lint = "python3 config/structure.py width"
        file = self.server / "low/a.c"
        file.write_text(f' * {"c" * 77}\n\t{"x" * 96}\n\telog("{"m" * 120}");\n')
        self.succeeds(lint)
        file.write_text(f' * {"c" * 78}\n\t{"x" * 97}\n')
        self.assertRegex(self.succeeds(f"! {lint}"), "a.c:1 is wider than 80.*\n.*a.c:2 is wider than 100")

    def test_folder_has_the_name_of_its_mechanism(self):
        registry = self.repo / "src/include/abreast/registry.h"
        registry.parent.mkdir(parents=True)
        registry.write_text("ABREAST_MECHANISM(low, off)\nABREAST_MECHANISM(deep, 0)\n")
        (self.server / "low/a.c").write_text("const AbreastDescriptor abreast_low_descriptor;\n")
        self.succeeds("python3 config/structure.py names")
        (self.server / "low/a.c").write_text("const AbreastDescriptor abreast_deep_descriptor;\n")
        self.assertIn("name of its mechanism, deep", self.succeeds("! python3 config/structure.py names"))

    def test_labels(self):
        lint = "python3 config/structure.py labels"
        (self.server / "low/a.c").write_text("/* It holds (LOW-1). */\n")
        self.succeeds(lint)
        (self.server / "low/README").write_text("Title\n\nHIGH-1.  It holds too.\n")
        self.assertRegex(self.succeeds(f"! {lint}"), "(?s)not named after.*HIGH-1 is defined 2 times.*a.c cites LOW-1")
