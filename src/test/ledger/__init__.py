"""The proof that a reused backend starts a session as a new one does."""
