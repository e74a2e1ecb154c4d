"""Bringing a database up to this release's format. Alembic loads only when there is work."""

from pathlib import Path

import sqlalchemy as sa

from loopcap.errors import StoreError

VERSION_TABLE = "loopcap_version"
_FOLDER = Path(__file__).parent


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
    """Migrate inside the caller's bulk transaction, which keeps other processes waiting."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, revision)
