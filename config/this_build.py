"""Writes the two files that tell the server and its makefiles what is left out, and what stands down."""

import json

import parts
import review


def macro(name: str, rows: list[str]) -> str:
    return " \\\n\t".join([f"#define {name}(X)", *rows]) + "\n"


def files() -> dict[str, bytes]:
    if not parts.folders():
        return {}
    reasons = {name: reason for name, reason in sorted(parts.left_out().items()) if name in parts.folders()}
    absent = {name: parts.all_parts()[name] for name in reasons}
    standing_down = sorted(review.standing_down().items())

    header = ["/* config/this_build.py writes this file. */\n"]
    header += [f"#define ABREAST_WITHOUT_{name.upper()}\n" for name in absent]
    header += [macro("FOR_EACH_LEFT_OUT_MECHANISM",
                     [f'X({one.setting}, "{one.off}", {json.dumps("left out: " + reasons[name])})'
                      for name, part in absent.items() for one in part.mechanisms]),
               macro("FOR_EACH_LEFT_OUT_SETTING",
                     [f'X("{name}", {who})' for part in absent.values() for name, who in part.settings.items()]),
               macro("FOR_EACH_MECHANISM_STANDING_DOWN",
                     [f'X("{name}", {json.dumps("stands down: " + why)})' for name, why in standing_down])]
    makefile = ("# config/this_build.py writes this file.\n"
                f"folders_left_out = {' '.join(absent)}\n"
                f"mechanisms_are_whole = {'no' if parts.left_out() or standing_down else 'yes'}\n")
    return {"src/include/abreast/this_build.h": "".join(header).encode(),
            "src/backend/abreast/this_build.mk": makefile.encode()}
