"""The make targets and configure options that have been released keep working."""

import re

from .project import SOURCE, ProjectCase


class NamesTest(ProjectCase):
    def released(self, kind):
        names = re.findall(rf"(?m)^{kind} (.*)",
                           (SOURCE / "src/test/modules/test_abreast/released_names.txt").read_text())
        self.assertTrue(names)
        return names

    def test_targets_have_a_recipe(self):
        for target in self.released("target"):
            self.assertIn("config/", self.succeeds(f"make --dry-run {target} MECHANISMS=all"), target)

    def test_options_are_taken_by_our_configure(self):
        for option in self.released("option"):
            self.succeeds(f"./configure {option}")
            self.assertNotIn(option, (self.repo / "build/obj/configured/arguments").read_text())
