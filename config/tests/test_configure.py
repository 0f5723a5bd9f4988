"""./configure, and the packages that the targets install."""

import re

from .project import ProjectCase


class ConfigureTest(ProjectCase):
    def arguments(self, build, top=None):
        return ((top or self.repo) / f"build/obj/{build}/arguments").read_text().splitlines()

    def test_options_follow_the_defaults(self):
        self.succeeds("CFLAGS='-O3 -g' ./configure --prefix /opt/x --without-lz4 --with-extra-version=-mine")
        arguments = self.arguments("configured")
        self.assertLess(arguments.index("--with-lz4"), arguments.index("--without-lz4"))
        self.assertIn("CFLAGS=-O3 -g", arguments)
        self.assertIn("/opt/x", arguments)
        self.assertRegex(arguments[-1], r"^--with-extra-version= \(Abreast \d+\.\d+\)-mine$")
        self.assertIn("built at level 0", self.succeeds("make -j2"))

    def test_stock_gets_the_same_options_but_its_own_place(self):
        self.succeeds("./configure --prefix /opt/x --bindir=/opt/y --without-lz4 && config/build stock world-bin")
        arguments = self.arguments("stock")
        self.assertIn("--without-lz4", arguments)
        self.assertEqual([word for word in arguments if "/opt/" in word or "Abreast" in word], [])

    def test_build_folder_outside_the_source(self):
        outside = self.top / "outside"
        (outside / "build").mkdir(parents=True)
        self.assertIn("built", self.succeeds("../repo/configure && make", cwd=outside))
        self.assertEqual(list((self.repo / "build").iterdir()), [])

    def test_builds_in_one_folder_take_turns(self):
        self.succeeds("make")
        # The first build lasts until the second has either waited or run.
        (self.repo / "build/obj/release/GNUmakefile").write_text(
            "first:\n\t@touch $(HOME)/began; until [ -s $(HOME)/second ]; do sleep 0.05; done; touch ended\n"
            "second:\n\t@echo ran; test -e ended\n")
        self.succeeds("config/build release first & until [ -e ~/began ]; do sleep 0.05; done; "
                      "config/build release second >~/second 2>&1")
        self.assertRegex((self.top / "second").read_text(), "waiting for another make.*\nran\n")

    def test_failure_leaves_nothing_configured(self):
        self.fails("./configure --with-nothing", "nothing is missing")
        self.assertIn("built", self.succeeds("make"))
        self.assertNotIn("--with-nothing", self.arguments("release"))

    def test_missing_packages_without_the_right_to_install(self):
        del self.env["ABREAST_NO_PACKAGES"]
        self.program("dpkg-query", "echo installed gcc; echo config-files bison")
        self.program("id", "echo 1000")
        self.program("sudo", "exit 1")
        self.fails("make run", r"sudo sh -c 'apt-get update; apt-get install -y \S+ libc6-dev .* bison ")

    def test_a_failure_names_all_that_these_options_lack(self):
        self.program("dpkg-query", "echo installed gcc; echo installed libldap-dev")
        self.program("id", "echo 1000")
        output = self.succeeds("! ./configure --with-nothing --with-pam --with-ldap --without-zstd --with-icu=no")
        command = re.fullmatch(r" +sudo sh -c 'apt-get update; apt-get install (.*)'", output.splitlines()[-1])
        self.assertLessEqual({"liblz4-dev", "bison", "libpam0g-dev"}, set(command[1].split()))
        self.assertNotRegex(command[1], "gcc|ldap|zstd|icu")
        self.assertNotIn("apt-get", self.succeeds("./configure"))

    def test_missing_packages_are_named_before_there_is_a_source_tree(self):
        self.program("dpkg-query", "echo installed gcc")
        self.tarball.unlink()
        self.fails("./configure", r"(?s)could not get postgresql.*apt-get install .* curl ")

    def test_unknown_suite(self):
        self.fails("make check SUITES=regres", 'there is no suite "regres"')
