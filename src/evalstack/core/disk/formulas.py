"""Text that a spreadsheet would take for a formula, and how a CSV file keeps it text."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def escape_formula(text: str) -> str:
    """The text with an apostrophe before it, if it starts as a formula does."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def unescape_formula(cell: str) -> str:
    """The text that `escape_formula` was given."""
    return cell[1:] if escape_formula(cell[1:]) == cell else cell
