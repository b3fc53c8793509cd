"""What Alembic runs for each of its commands."""

from alembic import context

from tunery.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
