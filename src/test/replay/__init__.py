"""The warm replay.  doc/internals/testing.md describes it."""
