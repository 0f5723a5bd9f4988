# mypy: allow-subclassing-any
"""The settings with which test_django.py runs Django's suite.  libpq's variables name the server."""

import json
import os
import unittest
from pathlib import Path
from typing import Any

from django.test.runner import DiscoverRunner

DATABASES = {alias: {"ENGINE": "django.db.backends.postgresql", "NAME": alias} for alias in ("default", "other")}
SECRET_KEY = "for tests only"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # the quickest
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
TEST_RUNNER = "django_settings.RecordingRunner"


class RecordingRunner(DiscoverRunner):
    """Writes the outcome of each test to the file that OUTCOMES names."""

    def run_suite(self, suite: unittest.TestSuite, **options: Any) -> Any:
        outcomes = {test.id(): "passed" for test in suite if isinstance(test, unittest.TestCase)}
        result = super().run_suite(suite, **options)
        outcomes |= {test.id(): "passed unexpectedly" for test in result.unexpectedSuccesses}
        outcomes |= {test.id(): "skipped" for test, _ in result.skipped}
        for outcome, tests in (("failed as expected", result.expectedFailures), ("failed", result.failures),
                               ("error", result.errors)):
            # The last frame tells where it failed.  The message may hold an address or a time.
            outcomes |= {test.id(): outcome + ": " + trace.rpartition("  File ")[2].partition("\n")[0]
                         for test, trace in tests}
        Path(os.environ["OUTCOMES"]).write_text(json.dumps(outcomes))
        return result
