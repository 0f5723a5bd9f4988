"""A small Django site, for the benchmark: five models under Django's own admin, auth and sessions."""
