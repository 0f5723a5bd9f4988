"""Rates from pgbench's reports of progress, for loads that take turns."""

import unittest
from unittest import mock

import context  # noqa: F401
from abreast_bench import steady
from abreast_bench.pgbench import Load
from abreast_bench.process import BenchError
from abreast_bench.steady import Record


class Clocked:
    """A sender that does so many transactions for each second that it runs, and reports after every fifth slice."""

    def __init__(self, clock: list[float], rate: float) -> None:
        self.clock, self.rate, self.done = clock, rate, 0.0
        self.record = Record([(-9, 1), (0, 1)], [(-9, -1), (-1, 0)])  # a slow warm-up

    def send(self, seconds: float) -> None:
        self.clock.append(self.clock[-1] + seconds)
        self.record.slices.append((self.clock[-2], self.clock[-1]))
        self.done += self.rate * seconds
        if len(self.record.slices) % 5 == 0:
            self.record.reports.append((self.clock[-1], self.done / (self.clock[-1] - self.record.reports[-1][0])))
            self.done = 0


class SteadyTest(unittest.TestCase):
    def test_only_the_time_that_it_ran_between_reports_counts(self) -> None:
        record = Record(slices=[(9, 10.5), (11, 11.5), (12, 14)])
        for line in ("pgbench: setting random seed to 8", "progress: 10.000 s, 7.0 tps, lat 1 ms stddev 1, 0 failed",
                     "progress: 11.000 s, 50.0 tps, lat 1 ms", "progress: 13.000 s, 75.0 tps, lat 1 ms"):
            record.add(line)
        self.assertEqual((record.seconds(), record.rate()), (2, 100))

    def test_a_failure_is_no_rate(self) -> None:
        for line in ("pgbench: error: client 3 aborted", "progress: 1.000 s, 7.0 tps, lat 1 ms stddev 1, 10 failed"):
            with self.assertRaisesRegex(BenchError, line):
                Record().add(line)

    def test_loads_take_turns_and_the_warm_up_is_left_out(self) -> None:
        clock = [0.0]
        senders = [Clocked(clock, 80), Clocked(clock, 100)]
        self.assertEqual([round(rate, 6) for rate in steady.rates(senders, 2)], [80, 100])
        self.assertEqual([sender.record.slices[1][0] for sender in senders], [0, steady.SLICE])
        self.assertGreaterEqual(min(sender.record.seconds() for sender in senders), 2 - steady.SLICE)

    def test_a_pgbench_that_ends_is_an_error(self) -> None:
        server = mock.Mock(client_environment={}, **{"pgbench_command.return_value": ["true"]})
        with self.assertRaisesRegex(BenchError, "ended early"), steady.warm_senders(server, [Load("")], 1, 1):
            pass
