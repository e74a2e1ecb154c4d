"""The `query` tool, whose schema offers the documents' own tables and columns."""

from typing import Annotated, Any, Literal

from langchain_core.tools import BaseTool
from pydantic import Field

from loopcap import tool
from loopcap.agents.docs.passages import Table
from loopcap.agents.docs.retriever import Retriever
from loopcap.agents.docs.tables.outlines import load_table, named_tables
from loopcap.agents.docs.tables.queries import MAX_LISTED, Operation, Query, run_query
from loopcap.agents.docs.tables.selection import Condition
from loopcap.agents.docs.tools import cited
from loopcap.errors import ToolError, UsageError

_MAX_CATALOG_CHARACTERS = 4000
_DESCRIPTION = """\
Sum, count, average, rank, group or compare over every row of a table, exactly. Use it for any \
figure that needs more than one row: lookup shows only a few. The tables and their columns:"""
_MORE = "There are {:,} more. Name a file that lookup found, and an error will list the choices."
_Formula = Annotated[str, Field(description='Such as "qty" * "price", or MONTH("date").')]
_IF_ASKED = Field(description="Give this only when an error asks for it.")


def query_tools(retriever: Retriever) -> list[BaseTool]:
    """Make the tool, if the documents hold a table."""
    tables = {name: table for name, (_, table) in named_tables(retriever).items()}
    if not tables:
        return []
    catalog = _catalog(tables)
    is_whole = len(catalog) == len(tables)
    columns = list(dict.fromkeys(name for table in tables.values() for name in table.columns))
    # The choices guide the model. A query is checked against the files as they are by then.
    table_name = Field(json_schema_extra={"enum": [*tables]} if is_whole else None)
    column_name = Field(json_schema_extra={"enum": [*columns]} if is_whole else None)

    class Filter(Condition):
        column: Annotated[str, column_name]

    def query(
        table: Annotated[str, table_name],
        operation: Annotated[Operation, Field(description='"rows" lists the rows themselves.')],
        column: Annotated[str, column_name] | _Formula | None = None,
        where: Annotated[list[Filter] | None, Field(description="All must hold.")] = None,
        group_by: Annotated[str, column_name] | _Formula | None = None,
        compare: Annotated[
            list[str] | None, Field(description="Two values of group_by: first less second.")
        ] = None,
        order: Annotated[
            Literal["highest", "lowest"] | None,
            Field(description="Ranks groups, or rows by column."),
        ] = None,
        limit: Annotated[int, Field(ge=1, le=MAX_LISTED)] = 20,
        show: Annotated[list[str] | None, Field(description='The columns of "rows".')] = None,
        decimal_mark: Annotated[Literal[".", ","] | None, _IF_ASKED] = None,
        day_first: Annotated[bool | None, _IF_ASKED] = None,
        doubtful_rows: Annotated[Literal["skip", "keep"] | None, _IF_ASKED] = None,
    ) -> dict[str, Any]:
        asked = Query(
            operation=operation,
            column=column,
            where=where or (),
            group_by=group_by,
            compare=compare or (),
            order=order,
            limit=limit,
            show=show or (),
            decimal_mark=decimal_mark,
            day_first=day_first,
            doubtful_rows=doubtful_rows,
        )
        try:
            fields, evidence = run_query(load_table(retriever, table), asked)
        except UsageError as error:
            raise ToolError(str(error)) from None
        return {"passages": [cited(evidence)], **fields}

    more = [] if is_whole else [_MORE.format(len(tables) - len(catalog))]
    query.__doc__ = "\n".join([_DESCRIPTION, *catalog, *more])
    return [tool(query, read_only=True)]


def _catalog(tables: dict[str, Table]) -> list[str]:
    """Describe as many tables as fit, the longest first, since search serves the short ones."""
    lines, room = [], _MAX_CATALOG_CHARACTERS
    for name, table in sorted(tables.items(), key=lambda item: -item[1].size):
        line = f"- {name}{table.about and f' ({table.about})'}: {' | '.join(table.columns)}"
        if len(line) <= room:
            lines.append(line)
            room -= len(line)
    return lines
