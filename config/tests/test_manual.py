"""The manual keeps up with the product."""

import re
import unittest

from .project import SOURCE

MOST_PAGES = 19


def page(name):
    return (SOURCE / "doc" / name).read_text()


def anchors(path):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"(?m)^#+ (.*)", path.read_text())}


class ManualTest(unittest.TestCase):
    def test_it_stays_short(self):
        self.assertLessEqual(len(list(SOURCE.glob("doc/**/*.md"))), MOST_PAGES)

    def test_every_setting_is_listed(self):
        code = "".join(path.read_text() for path in SOURCE.glob("src/backend/abreast/**/*.c"))
        self.assertCountEqual(re.findall(r"(?m)^\| `(abreast\.\w+)`", page("settings.md")),
                              re.findall(r'DefineCustom\w+\("([\w.]+)"', code))

    def test_every_view_is_listed(self):
        script = "".join(path.read_text() for path in SOURCE.glob("contrib/abreast/*.sql"))
        self.assertEqual(set(re.findall(r"`(abreast_\w+)`", page("monitoring.md").partition("## Views")[2])),
                         set(re.findall(r"CREATE VIEW (\w+)", script)))

    def test_every_counter_is_explained(self):
        code = "".join(path.read_text() for path in SOURCE.glob("src/backend/abreast/**/*.c"))
        code += "".join(path.read_text() for path in SOURCE.glob("src/include/abreast/*.h"))
        counters = {name for group in re.findall(r"(?s)(?:AbreastCounterGroup \w+ =|COUNTER_NAMES \\)(.*?)\n\n", code)
                    for name in re.findall(r'\] = "(\w+)"', group)}
        self.assertTrue(counters)
        reference = page("monitoring.md")
        self.assertEqual({name for name in counters if f"`{name.removeprefix('declined_')}`" not in reference}, set())

    def test_every_page_is_in_the_index(self):
        self.assertEqual(set(re.findall(r"(?m)^\| \[.*\]\(doc/(\S+)\)", (SOURCE / "README.md").read_text())),
                         {str(path.relative_to(SOURCE / "doc")) for path in SOURCE.glob("doc/**/*.md")})

    def test_links_lead_somewhere(self):
        broken = []
        for path in [SOURCE / "README.md", *SOURCE.glob("doc/**/*.md")]:
            for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", path.read_text()):
                target = path.parent / name if name else path
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{path.name} links to {name}#{anchor}")
        self.assertFalse(broken, "\n".join(broken))
