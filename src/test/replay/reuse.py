"""Makes Abreast's servers reuse their processes, under the ledger, or give each session a new one."""
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ledger import judge


@dataclass(frozen=True)
class Subject:
    """A server under test."""
    build: Path
    reuses: bool

    @property
    def name(self) -> str:
        return self.build.name if self.reuses else f"{self.build.name} without reuse"


def library_of(build: Path, scratch: Path) -> Path:
    return scratch / f"ledger.{build.name}/ledger.so"


def compile_library(build: Path, scratch: Path) -> None:
    if not judge.can_be_judged(build / "bin/postgres"):
        print(f"# {build.name} is not under the ledger, since its symbols do not name their files", flush=True)
        return
    folder = library_of(build, scratch).parent
    folder.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    subprocess.run(["make", "-s", "-f", Path(judge.__file__).absolute().with_name("Makefile"), "USE_PGXS=1",
                    f"PG_CONFIG={build}/bin/pg_config"], cwd=folder, env=environment, check=True)


def is_under_ledger(subject: Subject, scratch: Path) -> bool:
    return subject.reuses and library_of(subject.build, scratch).exists()


def settings(subject: Subject, scratch: Path) -> list[str]:
    """A server may wait long for the next test, while stock leads the way."""
    if not subject.reuses:
        return ["abreast.parked_backends=0"]
    forced = ["abreast.force_parking=on", "abreast.parked_backend_idle_time=1h",
              "abreast.park_with_libraries=ledger,regress"]
    library = library_of(subject.build, scratch)
    return [*forced, f"shared_preload_libraries={library}"] if is_under_ledger(subject, scratch) else forced
