"""The JSON results of the command, as objects."""

from types import SimpleNamespace
from typing import Any


class Result(SimpleNamespace):
    """A JSON object whose fields are attributes. A field that the command omits is absent."""


class Table(list[Result]):
    """A JSON list of objects, such as ``result.sources``."""

    def to_pandas(self) -> Any:
        """Returns a DataFrame with a row for each object and a column for each field."""
        import pandas

        return pandas.DataFrame([vars(row) for row in self])


def convert_object(fields: dict[str, Any]) -> Result:
    """The object_hook for json.loads."""
    for name, value in fields.items():
        if isinstance(value, list) and value and all(isinstance(item, Result) for item in value):
            fields[name] = Table(value)
    return Result(**fields)
