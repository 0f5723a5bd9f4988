"""Finds the literals of a statement, and writes it again with other values or with parameters."""
import re
from collections.abc import Sequence
from typing import NamedTuple

TOKEN = re.compile(r"""
    (?P<space> \s+ | --[^\n]* | /\*.*?\*/ )
  | (?P<other> [eE]'(?:[^'\\]|\\.|'')*' | (?:[bBxX]|[uU]&)'(?:[^']|'')*' | \$\d+
             | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag) | 0[xXoObB]\w+ | \d+_[\w.]* )
  | (?P<string> '(?:[^']|'')*' )
  | (?P<number> (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)? )
  | (?P<word> [^\W\d][\w$]* | "(?:[^"]|"")*" )
  | (?P<sign> . )""", re.X | re.S)

# The operators by which GiST and SP-GiST can order rows, cube's among them.
DISTANCE = "<->|<#>|<=>|~>"

QUERIES = {"select", "values", "table", "with", "execute"}
WRITES = {"insert", "update", "delete", "merge"}

# After any other word a string is that of a typed literal, or a part of the syntax.
BEFORE_VALUE = set("select where having on and or not when then else case between symmetric like ilike to escape limit "
                   "offset from for in zone placing both leading trailing distinct returning variadic value passing "
                   "rows range groups similar".split())
WITH_MODIFIERS = set("char character varchar varying bpchar bit varbit numeric decimal float time timetz timestamp "
                     "timestamptz interval second current_time current_timestamp localtime localtimestamp".split())
AFTER_SORT_LIST = set("limit offset fetch for having window union intersect except rows range groups".split())

INT4, INT8, NUMERIC, UNKNOWN = 23, 20, 1700, 0


class Literal(NamedTuple):
    value: str  # without its quotes
    is_string: bool
    is_syntax: bool  # a type's modifier or the number of a column, which seldom has another valid value
    may_be_parameter: bool

    def spell(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'" if self.is_string else value

    def type(self) -> int:
        if self.is_string:
            return UNKNOWN
        if not self.value.isdigit() or len(self.value) > 18:
            return NUMERIC
        return INT4 if int(self.value) < 2 ** 31 else INT8


class Statement:
    def __init__(self, text: str) -> None:
        self.text = text
        self.literals: list[Literal] = []
        self.pieces: list[str] = []  # the text around the literals, without a closing semicolon
        self.words: list[str] = []  # those outside all parentheses
        self.first_word = ""
        self.several = False
        contexts = [""]  # for each open parenthesis: "modifiers", "sort list" or neither
        previous, after_word, start, end = "", False, 0, 0
        for token in TOKEN.finditer(text):
            kind, spelling = token.lastgroup, token[0].lower()
            if kind == "space":
                continue
            self.several |= previous == ";"
            if kind in ("string", "number"):
                is_string = kind == "string"
                is_syntax = contexts[-1] == "modifiers" or (
                    contexts[-1] == "sort list" and previous in ("by", ",") and not is_string)
                value = token[0][1:-1].replace("''", "'") if is_string else token[0]
                typed = after_word and previous not in BEFORE_VALUE or previous == ")"
                self.literals.append(Literal(value, is_string, is_syntax, not is_syntax and not typed))
                self.pieces.append(text[start:token.start()])
                start = token.end()
            elif kind == "word":
                self.first_word = self.first_word or spelling
                if len(contexts) == 1:
                    self.words.append(spelling)
                if spelling == "by" or spelling in AFTER_SORT_LIST:
                    contexts[-1] = "sort list" if spelling == "by" else ""
            elif spelling in ("(", "["):
                contexts.append("modifiers" if previous in WITH_MODIFIERS else "")
            elif spelling in (")", "]") and len(contexts) > 1:
                contexts.pop()
            previous, after_word = spelling, kind == "word"
            if spelling != ";":
                end = token.end()
        self.pieces.append(text[start:end])
        self.values = [literal.value for literal in self.literals]
        self.shape = (*self.pieces, *(literal.is_string for literal in self.literals))
        verb = next((word for word in self.words if word in WRITES or word in ("select", "values", "table")), "")
        self.is_write = verb in WRITES
        # GiST and SP-GiST place entries partly at random, so stock itself has no fixed order for equal distances.
        by_distance = re.search(DISTANCE, text.lower().partition("order")[2])
        self.is_ordered = "order" in self.words and not self.is_write and not by_distance

    def is_query_or_write(self) -> bool:
        creates_table = "into" in self.words and not self.is_write
        return self.first_word in QUERIES | WRITES and not self.several and not creates_table

    def spell(self, values: Sequence[str], parameters: Sequence[int] = (), returning: bool = False) -> str:
        """The text with these values, but with parameters for the literals whose positions are given."""
        spellings = [literal.spell(value) for literal, value in zip(self.literals, values)]
        for number, position in enumerate(parameters, 1):
            spellings[position] = f" ${number} "
        spellings.append(" RETURNING *" if returning else "")
        return "".join(piece + spelling for piece, spelling in zip(self.pieces, spellings))
