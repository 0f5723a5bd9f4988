"""Makes other values for a statement's literals.  Most are meant to be valid, or nothing would be learned."""
import random
import re
from collections.abc import Sequence

from .statement import Statement

DIGITS = re.compile(r"[0-9]+")
WORDS = re.compile(r"[A-Za-z]+")
PLAIN = re.compile(r"[\w %]*")

# A number that has another type, or that overflows.
EXTREMES = ("32768", "2147483647", "2147483648", "9223372036854775808", "0.5", "1e3")


def vary_digits(digits: str, rng: random.Random) -> str:
    """Another whole number, of at most about twice the size."""
    head, number = digits[:-18], int(digits[-18:])
    other = rng.choice((0, 1, number + 1, abs(number - 1), number + rng.randint(2, 9), number // 2, number * 2,
                        rng.randint(0, number), rng.randint(0, number)))
    return head + str(other).zfill(len(digits) - len(head) if head or digits[0] == "0" else 0)


def vary_one_number(text: str, rng: random.Random) -> str:
    number = rng.choice(list(DIGITS.finditer(text)))
    return text[:number.start()] + vary_digits(number[0], rng) + text[number.end():]


def vary_string(text: str, rng: random.Random, may_grow: bool) -> str:
    choice = rng.random()
    if choice < 0.7 and DIGITS.search(text):
        return vary_one_number(text, rng)
    growth = rng.choice((1, 3, 20, 150, 1100)) if may_grow else 1
    choice = rng.random()
    if choice < 0.35:
        return text + " " * growth  # which the input of most types accepts
    if PLAIN.fullmatch(text):
        if choice < 0.6:
            return text[:rng.randint(0, max(len(text) - 1, 0))]
        return text + ((text or "x") * growth)[:growth]
    if choice < 0.9 and (words := list(WORDS.finditer(text))):
        word = rng.choice(words)
        other = word[0][:1] if choice < 0.5 else rng.choice(words)[0] if choice < 0.7 else word[0] + "x" * growth
        return text[:word.start()] + other + text[word.end():]
    return text[:len(text) // 2]


class Varier:
    def __init__(self, statement: Statement, siblings: Sequence[Statement], rng: random.Random, may_grow: bool) -> None:
        """Siblings have the statement's shape, so their literals are likely to be valid in it."""
        self.statement, self.siblings, self.rng, self.may_grow = statement, siblings, rng, may_grow
        # Some literals keep their value while the statement is learned, and change only when it is served.
        self.steady = [literal.is_syntax or rng.random() < 0.2 for literal in statement.literals]
        self.from_zero = rng.random() < (0.7 if "interval" in statement.text.lower() else 0.2)
        self.chance = min(0.8, 2.5 / max(len(self.steady), 1))

    def probe(self) -> list[str]:
        """Values for the first executions.  Zero is where different meanings coincide, as in INTERVAL '0' DAY."""
        if not self.from_zero:
            return self.values(learning=True)
        return [literal.value if literal.is_syntax else DIGITS.sub("0", literal.value)
                for literal in self.statement.literals]

    def values(self, learning: bool) -> list[str]:
        rng = self.rng
        if len(self.siblings) > 1 and rng.random() < 0.4:
            return rng.choice(self.siblings).values
        values = list(self.statement.values)
        for i, literal in enumerate(self.statement.literals):
            if learning and self.steady[i] or rng.random() > (0.15 if literal.is_syntax else self.chance):
                continue
            if literal.is_string:
                values[i] = vary_string(literal.value, rng, self.may_grow)
            elif not learning and self.may_grow and rng.random() < 0.04:
                values[i] = rng.choice(EXTREMES)
            else:
                values[i] = vary_one_number(literal.value, rng)
        return values
