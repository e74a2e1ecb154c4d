"""Bringing a database up to this release's format. Alembic loads only when there is work."""

from pathlib import Path

import sqlalchemy as sa

from loopcap.errors import StoreError

VERSION_TABLE = "loopcap_version"
_FOLDER = Path(__file__).parent
_POSTGRES_LOCK = 0x6C6F6F70


def revisions() -> list[str]:
    """The known formats, oldest first: the numbers that begin the files in `versions/`."""
    return sorted(path.name[:4] for path in (_FOLDER / "versions").glob("[0-9]*.py"))


def is_current(connection: sa.Connection, name: str) -> bool:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return False
    found = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    known = revisions()
    if found is not None and found not in known:
        raise StoreError(
            f"The database {name} has format {found}, which is newer than this loopcap reads "
            f"({known[-1]}). Upgrade loopcap, or choose another database with --db."
        )
    return bool(found == known[-1])


def upgrade(connection: sa.Connection, revision: str = "head") -> None:
    """Migrate inside the caller's write transaction, one process at a time."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    if connection.dialect.name == "postgresql":
        connection.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_POSTGRES_LOCK)))
    command.upgrade(config, revision)
