"""Gives each result its edition and its mark of disturbance, and lets a task name the solvers to try.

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
