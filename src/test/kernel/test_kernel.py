"""Huge pages on Debian's own kernels, each booted under qemu with two NUMA nodes.

ABREAST_BIN is the folder of the server's programs, and ABREAST_KERNELS a folder of files named vmlinuz-*.
"""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

BIN = Path(os.environ["ABREAST_BIN"])
KERNELS = sorted(Path(os.environ["ABREAST_KERNELS"]).glob("vmlinuz-*"))
TABLE_KB = 64 * 1024  # what init puts in the pool
NODE_MB = 1024  # a crowded node would have no free huge page
GUEST_SECONDS = 1200

SETTINGS = """
shared_buffers = 128MB
max_connections = 10
bgwriter_delay = 10ms
autovacuum = off
fsync = off
io_method = sync
listen_addresses = ''
unix_socket_directories = '/tmp'
timezone = 'GMT'
log_timezone = 'GMT'
"""


def run(*command: str | Path, stdin: str = "", cwd: Path | None = None) -> str:
    result = subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, text=True, errors="replace",
                            timeout=GUEST_SECONDS, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{command[0]} failed: {result.stderr}")
    return result.stdout


def copy_program(program: str | Path, root: Path, place: str | Path | None = None) -> None:
    """Copy a program into the guest, with its libraries."""
    libraries = re.findall(r"(/\S+) \(0x", run("ldd", program))
    for source, target in [(program, place or program), *zip(libraries, libraries)]:
        copy = root / Path(target).relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)


def make_image(folder: Path) -> Path:
    """Make an initramfs that holds the server, a cluster and the script init."""
    root = folder / "root"
    for name in ("bin", "dev", "etc", "proc", "sys", "tmp"):
        (root / name).mkdir(parents=True)
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\npostgres:x:1:1::/:/bin/sh\n")
    (root / "bindir").write_text(str(BIN))
    shutil.copy(Path(__file__).with_name("init"), root)
    shutil.copy("/bin/busybox", root / "bin")
    copy_program("/usr/bin/numactl", root, "/bin/numactl")

    modules, share = map(Path, run(BIN / "pg_config", "--pkglibdir", "--sharedir").splitlines())
    for program in (BIN / "postgres", BIN / "pg_ctl", BIN / "psql", modules / "abreast.so"):
        copy_program(program, root)
    shutil.copytree(share, root / share.relative_to("/"))

    data = root / "data"
    run(BIN / "initdb", "--no-sync", "--no-locale", "--wal-segsize=1", "--username=postgres", data)
    run(BIN / "postgres", "--single", "-F", "-D", data, "postgres", stdin="CREATE EXTENSION abreast\n")
    with (data / "postgresql.conf").open("a") as conf:
        conf.write(SETTINGS)

    image = folder / "initramfs"
    run("cpio", "--create", "--format=newc", "--owner=0:0", "-O", image, stdin=run("find", ".", cwd=root), cwd=root)
    return image


def boot(kernel: Path, image: Path) -> str:
    """Run the guest to its end, and return what it printed.  It has no disk and no network.

    The CPU is emulated, which needs no privilege and also works inside a virtual machine.
    """
    nodes = [argument for n in (0, 1) for argument in
             ("-object", f"memory-backend-ram,id=ram{n},size={NODE_MB}M", "-numa", f"node,memdev=ram{n}")]
    return run("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "1",
               "-m", f"{2 * NODE_MB}M", *nodes, "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
               "-kernel", kernel, "-initrd", image, "-append", "console=ttyS0 quiet panic=-1")


class HugePages(unittest.TestCase):
    guests: dict[str, dict[str, dict[str, str]]] = {}

    @classmethod
    def setUpClass(cls) -> None:
        if not KERNELS:
            raise RuntimeError("there is no kernel to boot")
        with tempfile.TemporaryDirectory() as folder:
            image = make_image(Path(folder))
            for kernel in KERNELS:
                output = boot(kernel, image)
                print(output, flush=True)
                guest = cls.guests[kernel.name] = {}
                for situation, name, value in re.findall(r"^result (\w+) (\w+) (.*)$", output, re.MULTILINE):
                    guest.setdefault(situation, {})[name] = value

    def test_most_of_the_pool_in_use_becomes_huge(self) -> None:
        for kernel, guest in self.guests.items():
            with self.subTest(kernel):
                result = guest["default"]
                self.assertGreater(int(result["mapped"]), 0.9 * TABLE_KB)
                self.assertEqual((result["status"], result["unused"]), ("on", "none"))
                # A busy page can fail an attempt or two.  A missing page table fails one for each range.
                self.assertLess(int(result["failed"]), 5)

    def test_interleaved_memory_stays_interleaved(self) -> None:
        for kernel, guest in self.guests.items():
            with self.subTest(kernel):
                result = guest["interleave"]
                pages = [int(count) for count in re.findall(r"\bN\d=(\d+)", result["nodes"])]
                self.assertEqual(len(pages), 2)
                self.assertGreater(min(pages), 0.45 * sum(pages))
                self.assertEqual((result["status"], result["huge"]), ("left to the NUMA policy", "0"))
                self.assertEqual(result["unused"], "collapse_huge_pages (left to the NUMA policy)")

    def test_never_means_never(self) -> None:
        reason = "transparent_hugepage/enabled is never"
        for kernel, guest in self.guests.items():
            with self.subTest(kernel):
                result = guest["never"]
                self.assertEqual((result["status"], result["huge"]), (reason, "0"))
                self.assertEqual(result["unused"], f"collapse_huge_pages ({reason})")

    def test_lifting_never_needs_no_restart(self) -> None:
        for kernel, guest in self.guests.items():
            with self.subTest(kernel):
                result = guest["allowed_later"]
                self.assertGreater(int(result["mapped"]), 0.9 * TABLE_KB)
                self.assertEqual(result["status"], "on")
