"""Alembic runs within the store's own transaction, so that a killed migration leaves nothing behind."""

from alembic import context

from evalstack.registry.connection.store import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
