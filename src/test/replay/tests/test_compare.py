import struct
import unittest
from collections import Counter

from .. import batch, wire
from ..compare import answer
from ..judge import Judge
from ..rules import Rules
from ..script import Execution, Recording, Script

RULES = Rules(Recording({}, volatile=["lo_export", "nextval", "clock_timestamp"], unguarded=["test_mblen_func"]))


def rows(*values):
    return b"".join(wire.message(b"D", struct.pack("!HI", 1, len(value)) + value.encode()) for value in values)


def error(**fields):
    return wire.message(b"E", "".join(f"{name}{value}\0" for name, value in fields.items()).encode() + b"\0")


def column(table=0, kind=23, modifier=-1):
    return wire.message(b"T", b"\0\1a\0" + struct.pack("!IhIhih", table, 1, kind, 4, modifier, 0))


class AnswerTest(unittest.TestCase):
    def test_order_counts_only_if_it_was_asked_for(self):
        self.assertEqual(answer(rows("a", "b"), False), answer(rows("b", "a"), False))
        self.assertNotEqual(answer(rows("a", "b"), True), answer(rows("b", "a"), True))
        self.assertNotEqual(answer(rows("a", "a", "b"), False), answer(rows("a", "b", "b"), False))

    def test_an_error_has_a_position_but_no_line_of_source(self):
        self.assertEqual(answer(error(C="22012", L="10"), False), answer(error(C="22012", L="200"), False))
        self.assertNotEqual(answer(error(C="22012", P="8"), False), answer(error(C="22012", P="9"), False))

    def test_temporary_schemas_are_alike(self):
        self.assertEqual(answer(rows("pg_temp_9.t") + error(s="pg_temp_9"), True),
                         answer(rows("pg_temp_10.t") + error(s="pg_temp_10"), True))
        self.assertNotEqual(answer(rows("pg_temp_9.t"), True), answer(rows("pg_temp_9.u"), True))

    def test_which_key_an_exclusion_constraint_meets_is_not_compared(self):
        met = "Key (c)=(%d) conflicts with existing key (c)=(%d)."
        self.assertEqual(answer(error(D=met % (1, 2), t="a"), True), answer(error(D=met % (1, 3), t="a"), True))
        self.assertNotEqual(answer(error(D=met % (1, 2), t="a"), True), answer(error(D=met % (4, 2), t="a"), True))
        self.assertNotEqual(answer(error(D=met % (1, 2), t="a"), True), answer(error(D=met % (1, 2), t="b"), True))

    def test_the_time_that_a_command_took_is_not_compared(self):
        took = "CPU: user: 0.00 s, system: 0.00 s, elapsed: %s s"
        self.assertEqual(answer(error(M="a", D=took % "0.00"), True), answer(error(M="a", D=took % "0.01"), True))
        self.assertNotEqual(answer(error(M="a", D=took % "0.00"), True), answer(error(M="b", D=took % "0.00"), True))

    def test_columns_differ_by_their_types_but_not_by_the_oids_of_tables(self):
        self.assertEqual(answer(column(table=20000), False), answer(column(table=20001), False))
        for other in (column(kind=20), column(modifier=8), column(table=20000)):
            self.assertNotEqual(answer(column(), False), answer(other, False))


class JudgeTest(unittest.TestCase):
    def wrong(self, text, first, second, ours, other_plan=None, reuses=False):
        """Which executions are wrong, when the second of three gets these replies."""
        step = batch.wrap([Execution(wire.query(text), text)] * 3, batch.WITH_SAVEPOINT)
        first, second, ours = ([[batch.join([rows("x"), reply, rows("y")])]] for reply in (first, second, ours))
        judge = Judge([Script(b"", [step])], first, RULES)
        suspects = judge.suspects(ours, Counter())
        judge.second = second
        judge.by_other_plans[0, 0, 1] = [other_plan] if other_plan else []
        return [difference.execution for difference in judge.convict(suspects, Counter(), reuses)]

    def test_what_stock_leaves_to_chance_is_no_difference(self):
        for chance, certain in (("SELECT c FROM t ORDER BY c~>(-5) LIMIT 5", "SELECT c~>1 FROM t ORDER BY c LIMIT 5"),
                                ("SELECT citext_pattern_cmp('a', 'c')", "SELECT citext_pattern_lt('a', 'c')"),
                                ("SELECT regexp_replace(rolpassword, a, b)", "SELECT regexp_replace(rolname, a, b)"),
                                ("SELECT pg_catalog.pg_get_functiondef(43687)", "SELECT pg_catalog.abs(436)"),
                                ("SELECT now()::time(4) = localtime(3)", "SELECT now()::time = localtime"),
                                ("SELECT d = timestamp(1) with time zone 'now '", "SELECT d = timestamp 'now'")):
            self.assertEqual(self.wrong(chance, rows("1"), rows("1"), rows("2")), [])
            self.assertEqual(self.wrong(certain, rows("1"), rows("1"), rows("2")), [1])

    def test_a_difference_counts_only_if_stock_repeats_itself(self):
        self.assertEqual(self.wrong("SELECT a", rows("1"), rows("1"), rows("2")), [1])
        self.assertEqual(self.wrong("SELECT a", rows("1"), rows("3"), rows("2")), [])

    def test_another_plan_clears_only_its_own_reply_or_another_order(self):
        text, stock, tied = "SELECT a ORDER BY b", rows("1", "2", "3"), rows("2", "1", "3")
        self.assertEqual(self.wrong(text, stock, stock, tied, other_plan=stock), [1])
        self.assertEqual(self.wrong(text, stock, stock, rows("3", "2", "1"), other_plan=tied), [])
        self.assertEqual(self.wrong(text, stock, stock, rows("1", "2", "4"), other_plan=tied), [1])

    def test_an_aggregate_that_asks_for_no_order_may_have_another(self):
        text, stock = "SELECT array_agg(a) FROM t, u", rows("{1,2}")
        self.assertEqual(self.wrong(text, stock, stock, rows("{2,1}")), [])
        self.assertEqual(self.wrong(text, stock, stock, rows("{2,2}")), [1])
        for other in ("SELECT array_agg(a ORDER BY a) FROM t, u", "SELECT ARRAY[a, b] FROM t, u"):
            self.assertEqual(self.wrong(other, stock, stock, rows("{2,1}")), [1])

    def test_reuse_excuses_only_the_order_of_a_catalog(self):
        text, stock, tied = "SELECT a FROM pg_class ORDER BY b", rows("1", "2"), rows("2", "1")
        self.assertEqual(self.wrong(text, stock, stock, tied, reuses=True), [])
        self.assertEqual(self.wrong(text, stock, stock, tied), [1])
        self.assertEqual(self.wrong(text, stock, stock, rows("1", "3"), reuses=True), [1])
        self.assertEqual(self.wrong("SELECT a FROM t ORDER BY b", stock, stock, tied, reuses=True), [1])

    def test_reuse_excuses_the_numbers_of_files(self):
        text, stock, ours = "SELECT relfilenode FROM pg_class", rows("19901"), rows("19900")
        self.assertEqual(self.wrong(text, stock, stock, ours, reuses=True), [])
        self.assertEqual(self.wrong(text, stock, stock, ours), [1])
        self.assertEqual(self.wrong(text, stock, stock, rows("19901", "19900"), reuses=True), [1])
        self.assertEqual(self.wrong("SELECT oid FROM pg_class", stock, stock, ours, reuses=True), [1])

    def test_the_state_of_the_server_is_not_compared(self):
        self.assertEqual(self.wrong("SELECT regexp_replace(a, 'pg_temp_[0-0]*', 'x')", rows("1"), rows("1"), rows("2")),
                         [])
        self.assertEqual(self.wrong("TABLE pg_locks", rows("1"), rows("1"), rows("2")), [])
        self.assertEqual(self.wrong("SELECT nextval('s')", rows("1"), rows("1"), rows("2")), [1])

    def test_what_reaches_outside_is_never_varied(self):
        for text in ("SELECT LO_EXPORT (1, 'f')", "SELECT run('COPY t TO PROGRAM ''p''')", "SELECT test_mblen_func(1)"):
            self.assertFalse(RULES.may_repeat(text), text)
        self.assertTrue(RULES.may_repeat("SELECT nextval('s'), clock_timestamp()"))
