"""The settings with which writes are timed."""

import tempfile
import unittest
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import context  # noqa: F401
from abreast_bench import writing
from abreast_bench.model import Sizes
from abreast_bench.server import BASE_SETTINGS, Build, Server
from abreast_bench.workloads import WORKLOADS


class WritingTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.server = Server(Build("b", folder), folder, folder, 1, {}, folder, folder)

    def base_settings_of(self, server: Server) -> set[str]:
        with mock.patch("subprocess.Popen", side_effect=OSError) as popen, self.assertRaises(OSError), server.running():
            pass
        return {word.partition("=")[0] for word in popen.call_args.args[0]} & BASE_SETTINGS.keys()

    def test_the_defaults_come_first_and_after_a_sync(self) -> None:
        steps = mock.Mock(**{"rates.side_effect": [[10], [20]], "warm.return_value": nullcontext()})
        turn = mock.Mock(sizes=Sizes((8,), False, 1, 1, 1, 1), server=lambda scale: self.server, warm=steps.warm)
        with (mock.patch.multiple(writing, rates=steps.rates, warm_senders=mock.MagicMock()),
              mock.patch.multiple(Server, sql=steps.sql, memory_detail=lambda server: {}),
              mock.patch("abreast_bench.disk.settle", steps.settle)):
            first, second = writing.WriteThroughput().take(turn)
        self.assertEqual([call[0] for call in steps.mock_calls], ["settle", "warm", "rates", "sql", "rates"])
        self.assertEqual(self.base_settings_of(steps.warm.call_args.args[0]), set())
        self.assertEqual(self.base_settings_of(self.server), BASE_SETTINGS.keys())
        self.assertEqual((first.label, first.value), ("transactions a second, 8 clients, PostgreSQL's defaults", 10))
        self.assertGreater(first.detail["flush_ms"], 0)
        for name in ("fsync", "synchronous_commit", "autovacuum"):
            self.assertIn(name, second.label)
            self.assertIn(f"ALTER SYSTEM SET {name} = off", steps.sql.call_args.args)

    def test_a_load_that_writes_is_timed_with_the_defaults_unless_it_is_about_flushes(self) -> None:
        self.assertEqual([workload.name for workload in WORKLOADS for measure in workload.measures
                          if workload.load.writes and measure.name == "throughput"
                          and not workload.settings.keys() >= {"fsync", "synchronous_commit"}
                          and not isinstance(measure, writing.WriteThroughput)], [])
