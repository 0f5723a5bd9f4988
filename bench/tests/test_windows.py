"""Scenarios, and what the meters make of their windows."""

import io
import struct
import unittest
from unittest import mock

import context  # noqa: F401
from abreast_bench.client import Session, parse_row
from abreast_bench.losing import Sender
from abreast_bench.meters import Instructions, Metered, Reading, level_figure
from abreast_bench.model import Figure
from abreast_bench.process import BenchError
from abreast_bench.windows import Window


class LevelsTest(unittest.TestCase):
    def test_the_third_level_plans_again(self) -> None:
        counts = {"hits": 180, "bounded_hits": 100, "estimate_hits": 50, "analysis_hits": 30, "declined_new": 20,
                  "declined_size": 0}
        figure = level_figure(Window("loop"), 200, {("plan_cache_entries", name): n for name, n in counts.items()})
        self.assertEqual((figure.label, figure.value), ("% not planned again, loop", 75))
        self.assertEqual(figure.note, "bounded 50%, same estimates 25%, analysis 15%; declined: new 10%")


class MetersTest(unittest.TestCase):
    def test_geometric_means(self) -> None:
        windows = [Figure("n, read-a", 2), Figure("n, read-b", 8), Figure("n, write-a", 100)]
        with mock.patch.object(Metered, "take", return_value=windows):
            mean = Instructions(means={"reads": "read-"}).take(mock.Mock())[-1]
        self.assertEqual(mean.label, "geometric mean of reads")
        self.assertAlmostEqual(mean.value, 4)

    def test_a_session_that_joins_a_window_is_an_error(self) -> None:
        for later in ([["7", "noon"], ["9", "dusk"]], [["7", "dusk"]]):  # in a new process, or in the same
            monitor = mock.Mock(**{"query.side_effect": [[["7", "noon"]], later]})
            with self.assertRaisesRegex(BenchError, "did not last"):
                with Reading(mock.Mock(), mock.Mock(), monitor).lasting_backends():
                    pass


class ClientTest(unittest.TestCase):
    def test_row(self) -> None:
        self.assertEqual(parse_row(struct.pack("!hi2sii1s", 3, 2, b"ab", -1, 1, b"c")), ["ab", "", "c"])

    def test_a_statement_can_have_more_than_32767_parameters(self) -> None:
        connection = mock.Mock()
        connection.makefile.return_value = io.BytesIO(2 * b"Z\0\0\0\5I")
        Session(connection, []).execute("s", *[7] * 60000)
        self.assertIn(b"s\0" + struct.pack("!hHi1s", 0, 60000, 1, b"7"), connection.sendall.call_args.args[0])

    def test_each_statement_is_seen_so_often_with_other_keys(self) -> None:
        session = mock.Mock()
        sender = Sender(session)
        for _ in range(2):
            sender.cycle(sender.distinct("s{n} $1", 2), 3)
        sent = [call.args[0].split() for call in session.query.call_args_list]
        self.assertEqual([name for name, _ in sent], ["s0", "s1"] * 3 + ["s2", "s3"] * 3)
        self.assertEqual(len({key for _, key in sent}), len(sent))
