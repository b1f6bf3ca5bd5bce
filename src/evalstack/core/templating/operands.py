"""Fields that hold a column's values for conditions, so that prompts and metrics still get the text as written."""

_ENDINGS = (" (as number)", " (as value)")


def operand_column(column: str, use: str) -> str:
    """The name of the field that holds a column's values as a condition uses them."""
    return f"{column} (as {use})"


def column_behind(field: str) -> str:
    """The column that such a field was made from. Any other field stands for itself."""
    return field.rpartition(" (as ")[0] if field.endswith(_ENDINGS) else field
