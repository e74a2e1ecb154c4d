"""Alembic's entry point."""

from alembic import context

from loopcap.store.migrations import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
