"""Running the statements of every step on the driver's own cursor.

SQLAlchemy still writes the SQL and converts the values. What it does around each execution costs
several times what SQLite does.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

Row = Mapping[str, Any]


def execute(connection: sa.Connection, statement: sa.ClauseElement, *rows: Row) -> Any:
    """Run a constant statement once for each row of parameters. Return the last cursor."""
    if not rows:
        return None
    dialect = connection.dialect
    sql, parameters = _compiled(statement, dialect, tuple(rows[0]))
    driver: Any = connection.connection.driver_connection
    try:
        return [driver.execute(sql, parameters(row)) for row in rows][-1]
    except dialect.loaded_dbapi.Error as error:
        if dialect.is_disconnect(error, driver, None):
            connection.invalidate(error)
        raise sa.exc.DBAPIError(sql, None, error) from error


@lru_cache(maxsize=256)
def _compiled(
    statement: sa.ClauseElement, dialect: sa.Dialect, names: tuple[str, ...]
) -> tuple[str, Callable[[Row], Any]]:
    compiled: Any = statement.compile(dialect=dialect, column_keys=list(names))
    constants = compiled.params
    converters = {
        name: convert
        for bind, name in compiled.bind_names.items()
        if (convert := bind.type.dialect_impl(dialect).bind_processor(dialect))
    }

    def parameters(row: Row) -> Any:
        values = {**constants, **row}
        for name, convert in converters.items():
            values[name] = convert(values[name])
        return [values[name] for name in compiled.positiontup] if dialect.positional else values

    return compiled.string, parameters
