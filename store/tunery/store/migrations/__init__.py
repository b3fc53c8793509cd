"""Alembic's migrations. A server runs them when it opens a database with an older schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect

from tunery.store.errors import Conflict
from tunery.store.tables import metadata


def configuration(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(connection: Connection, database_name: str) -> None:
    """Runs inside the caller's transaction, so a failure leaves the old schema whole."""
    config = configuration(connection)
    current = MigrationContext.configure(connection).get_current_revision()
    if current is None and (taken := metadata.tables.keys() & inspect(connection).get_table_names()):
        raise Conflict(f"the database {database_name} is not tunery's, and has a table named {min(taken)} already")
    if current and current not in {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}:
        raise Conflict(
            f"the database {database_name} has the schema {current}, which is from a later tunery or another program; "
            "upgrade tunery"
        )
    command.upgrade(config, "head")
