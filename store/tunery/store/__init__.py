"""The database: the only truth about jobs, trials and winners, on SQLite or PostgreSQL.

Each module is a set of functions over a `Database`. They take validated values and return messages of `tunery.v1`
that belong to the caller. Functions that take a `Connection` instead are parts of another function's transaction.
"""
