import random
import unittest

from ..statement import INT4, INT8, NUMERIC, UNKNOWN, Statement
from ..vary import Varier


def varier(text, seed=1, may_grow=True):
    statement = Statement(text)
    return Varier(statement, [statement], random.Random(seed), may_grow)


def samples(text, **options):
    return [varier(text, seed, **options).values(learning=False) for seed in range(500)]


class StatementTest(unittest.TestCase):
    def test_only_literals_are_found(self):
        statement = Statement("""SELECT t1.a, "b 2", 'it''s', 1.5e3, $1, $x$ 4 '$x$, E'\\'5', x'6' /* 7 */ -- '8""")
        self.assertEqual(statement.values, ["it's", "1.5e3"])

    def test_values_are_quoted_and_returning_comes_before_a_comment(self):
        statement = Statement("UPDATE t SET a = 'x' WHERE k = 1; -- done")
        self.assertEqual(statement.spell(["'; --", "2"], returning=True),
                         "UPDATE t SET a = '''; --' WHERE k = 2 RETURNING *")

    def test_syntax_is_not_made_a_parameter(self):
        statement = Statement("SELECT date '2001-01-01', 'a'::varchar(3), f(4, 5) FROM t ORDER BY 1, 2 LIMIT 6")
        self.assertEqual([literal.value for literal in statement.literals if literal.may_be_parameter],
                         ["a", "4", "5", "6"])
        self.assertEqual(Statement("SELECT 7, 8").spell(["7", "9"], [0]), "SELECT  $1 , 9")

    def test_parameters_have_the_types_of_their_literals(self):
        literals = Statement("SELECT 2147483647, 2147483648, 1.0, '1'").literals
        self.assertEqual([literal.type() for literal in literals], [INT4, INT8, NUMERIC, UNKNOWN])

    def test_only_queries_and_writes_are_repeated(self):
        for text in ("(SELECT 1)", "WITH w AS (SELECT 1) INSERT INTO t TABLE w;", "EXECUTE p (1)"):
            self.assertTrue(Statement(text).is_query_or_write(), text)
        for text in ("SELECT 1 INTO t", "SELECT 1; SELECT 2", "COPY (SELECT 1) TO 'f'", "CREATE TABLE t AS SELECT 1"):
            self.assertFalse(Statement(text).is_query_or_write(), text)

    def test_only_an_outer_sort_orders_the_rows(self):
        self.assertTrue(Statement("SELECT a FROM t ORDER BY a").is_ordered)
        self.assertFalse(Statement("SELECT a FROM t ORDER BY p <-> '0,0'").is_ordered)
        self.assertFalse(Statement("SELECT rank() OVER (ORDER BY a) FROM t").is_ordered)
        self.assertFalse(Statement("INSERT INTO u SELECT a FROM t ORDER BY a").is_ordered)


class VarierTest(unittest.TestCase):
    def test_the_seed_fixes_the_values(self):
        text = "SELECT 10, 'abc', '2001-02-03'"
        self.assertEqual(samples(text), samples(text))
        self.assertGreater(len(set(map(tuple, samples(text)))), 100)

    def test_varied_texts_keep_their_shape(self):
        statement = Statement("""SELECT 1.50, -3, .5e2, '', 'it''s', '{"é": [1, "b"]}', 123456789012345678901234""")
        for values in samples(statement.text):
            self.assertEqual(Statement(statement.spell(values)).shape, statement.shape)

    def test_strings_become_much_longer_and_shorter(self):
        lengths = [len(values[0]) for values in samples("SELECT 'abcdef'")]
        self.assertEqual(min(lengths), 0)
        self.assertGreater(max(lengths), 1000)

    def test_digits_within_strings_change(self):
        self.assertLessEqual({"0 days", "31 days"}, {values[0] for values in samples("SELECT interval '30 days'")})

    def test_values_that_must_not_grow_stay_small(self):
        for word, count in samples("SELECT repeat('abc', 10)", may_grow=False):
            self.assertLess(len(word), 5)
            self.assertLessEqual(int(count), 20)
