"""What a lookup costs once auto_explain is loaded, while it logs nothing."""

from dataclasses import replace

from .meters import Instructions, Levels
from .model import Figure, Turn, Workload
from .pgbench import UNIFORM_KEY, Load, mixed
from .scripts import Scripts

LOOKUP = UNIFORM_KEY + "SELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n"

# pgbench makes a parameter of each variable, so the literals and the comment vary by a choice of texts.
RAILS_LOOKUP = UNIFORM_KEY + "\\set rows 1\n" + mixed(
    (1, 'SELECT "pgbench_accounts".* FROM "pgbench_accounts" WHERE "pgbench_accounts"."aid" = :aid '
        f'AND "pgbench_accounts"."abalance" < {7 ** power} LIMIT :rows '
        f"/*action='{action}',application='Bank',controller='accounts'*/;\n")
    for power, action in enumerate(("index", "show", "new", "create", "edit", "update", "destroy"), 1))

# A library cannot be unloaded, so each stage of the session adds to those before it.
STAGES = {
    "without auto_explain": "",
    "loaded": "LOAD 'auto_explain';\n",
    "log_min_duration = 1s": "SET auto_explain.log_min_duration = '1s';\n",
    "log_analyze too": "SET auto_explain.log_analyze = on;\nSET auto_explain.log_timing = off;\n",
}


class AddedInstructions(Instructions):
    """Each stage's instructions, with a note of how many more they are than the first's."""

    def take(self, turn: Turn) -> list[Figure]:
        first, *later = super().take(turn)
        return [first, *(replace(figure, note=f"{figure.value / first.value - 1:.1%} more than without")
                         for figure in later)]


def _watched(name: str, description: str, script: str, protocol: str) -> Workload:
    stages = Scripts({stage: f"\\if :repeat = 0\n{commands}\\endif\n{script}" for stage, commands in STAGES.items()})
    return Workload(f"watched-{name}", f"{description}, without auto_explain and with it", Load(script, protocol),
                    (AddedInstructions(stages), Levels(stages)), group="watched")


WATCHED_WORKLOADS = (
    *(_watched(protocol, f"a lookup by key, -M {protocol}", LOOKUP, protocol)
      for protocol in ("simple", "extended", "prepared")),
    _watched("rails", "an unnamed lookup whose literals and comment vary", RAILS_LOOKUP, "extended"),
)
