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
        (self.server / "README").write_text("| high/ | Some code | low |\n| low/ | More code | |\n")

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

    def test_labels(self):
        lint = "python3 config/structure.py labels"
        (self.server / "low/a.c").write_text("/* It holds (LOW-1). */\n")
        self.succeeds(lint)
        (self.server / "low/README").write_text("Title\n\nHIGH-1.  It holds too.\n")
        self.assertRegex(self.succeeds(f"! {lint}"), "(?s)not named after.*HIGH-1 is defined 2 times.*a.c cites LOW-1")
