"""How many rows there are. The ids of each model count from 1."""

PUBLISHERS = 20
SUBJECTS = 15
AUTHORS = 2000
BOOKS = 5000
REVIEWS = 10_000
USERS = 2000
