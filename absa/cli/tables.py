"""Tables of figures on standard output."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table

from absa.io.escaping import visible


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints names on the left and figures on the right, never cut to the terminal's width."""
    columns = [
        Column(visible(name), justify="right" if i else "left") for i, name in enumerate(head)
    ]
    table = Table(*columns, box=None, pad_edge=False, header_style=None)
    for row in rows:
        table.add_row(*map(visible, row))
    console = Console(width=1 << 20, markup=False, emoji=False, highlight=False)
    with console.capture() as text:
        console.print(table)
    print(text.get(), end="")
