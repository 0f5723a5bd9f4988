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

    def test_labels(self):
        lint = "python3 config/structure.py labels"
        (self.server / "low/a.c").write_text("/* It holds (LOW-1). */\n")
        self.succeeds(lint)
        (self.server / "low/README").write_text("Title\n\nHIGH-1.  It holds too.\n")
        self.assertRegex(self.succeeds(f"! {lint}"), "(?s)not named after.*HIGH-1 is defined 2 times.*a.c cites LOW-1")
