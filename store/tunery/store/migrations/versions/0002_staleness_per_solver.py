"""Gives each result its edition and its mark of disturbance, and lets a task name solvers or an offered kernel.

It also marks the problems that tunery 0.1.0 can read, and adds the table for other tuners' caches.
Every new column has a default, so a server that was started before this migration goes on working.
"""

import sqlalchemy as sa
from alembic import op

from tunery.primitives import builds, wire
from tunery.proto.results_pb2 import Winner

revision = "0002"
down_revision = "0001"

_ROWS_AT_ONCE = 5000
_NEXT_RESULTS = sa.text(
    "SELECT id, op, results.message FROM results JOIN problems ON problems.key = results.key "
    "WHERE id > :last ORDER BY id LIMIT :most"
)
_FILL = sa.text("UPDATE results SET edition = :edition, disturbed = :disturbed WHERE id = :id")


def upgrade() -> None:
    op.add_column("results", sa.Column("edition", sa.Text, nullable=False, server_default=""))
    op.add_column("results", sa.Column("disturbed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("results", sa.Column("only_solvers", sa.Text, nullable=False, server_default=""))
    op.add_column("tasks", sa.Column("only_solvers", sa.Text, nullable=False, server_default=""))
    op.add_column("entries", sa.Column("edition", sa.Text))
    op.add_column("workers", sa.Column("lists_solvers", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("tasks", sa.Column("offer", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "offers",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("worker_id", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["worker_id"], ["workers.id"], name="fk_offers_worker_id"),
        sa.PrimaryKeyConstraint("name", "worker_id", name="pk_offers"),
    )
    op.add_column("problems", sa.Column("in_first_release", sa.Boolean, nullable=False, server_default=sa.true()))
    op.create_table(
        "cache_entries",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("cache", "key", "text", "owner")),
        sa.Column("stored_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("cache", "key", name="pk_cache_entries"),
    )
    op.create_index("ix_cache_entries_owner", "cache_entries", ["owner"])
    op.create_index("ix_cache_entries_cache_stored_at", "cache_entries", ["cache", "stored_at"])

    is_open = sa.text("ended_at IS NULL")
    op.drop_index("ix_tasks_key_target", "tasks")
    op.create_index(
        "ix_tasks_key_target_only_solvers",
        "tasks",
        ["key", "target", "only_solvers"],
        unique=True,
        sqlite_where=is_open,
        postgresql_where=is_open,
    )

    connection, last = op.get_bind(), 0
    while rows := connection.execute(_NEXT_RESULTS, {"last": last, "most": _ROWS_AT_ONCE}).all():
        connection.execute(_FILL, [{"id": id, **_new_columns(primitive, message)} for id, primitive, message in rows])
        last = rows[-1].id


def _new_columns(primitive: str, message: bytes) -> dict[str, object]:
    winner = Winner.FromString(message)
    toolchain = wire.toolchain_from_proto(winner.toolchain)
    lineup = builds.implied_lineup(toolchain.solver_set, primitive)
    return {"edition": builds.edition_of(toolchain, primitive, lineup), "disturbed": winner.disturbed}
