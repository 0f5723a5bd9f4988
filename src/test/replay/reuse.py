"""Makes Abreast's servers reuse their processes, under the ledger."""
import os
import subprocess
from pathlib import Path

from ledger import judge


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


def settings(build: Path, scratch: Path) -> list[str]:
    """A server may wait long for the next test, while stock leads the way."""
    forced = ["abreast.force_parking=on", "abreast.parked_backend_idle_time=1h",
              "abreast.park_with_libraries=ledger,regress"]
    library = library_of(build, scratch)
    return [*forced, f"shared_preload_libraries={library}"] if library.exists() else forced
