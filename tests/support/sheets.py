"""Labelling the latest run's queue on a sheet."""

import csv


def label_all(ws, cells_for):
    """`cells_for` gives the cells to fill in for a row. The sheet is removed afterwards."""
    ws.cli("review", "export", "-o", "rater.csv")
    path = ws.folder / "rater.csv"
    with path.open(newline="", encoding="utf-8-sig") as file:
        filled = [row | cells_for(row) for row in csv.DictReader(file)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(filled[0]))
        writer.writeheader()
        writer.writerows(filled)
    ws.cli("review", "import", "rater.csv")
    path.unlink()
