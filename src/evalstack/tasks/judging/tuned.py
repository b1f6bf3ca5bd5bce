"""What a judge was tuned from, and on which labels. It stands in the judge's file, so it outlives any one store."""

from pydantic import Field

from evalstack.core.options import Options


class Tuned(Options):
    """The record that `tune --write` leaves in a judge."""

    origin: str = Field(description="The judge that it was tuned from, such as `tone@3`.")
    origin_version: str = Field(description="That judge's hash.")
    change: str = Field(description="The candidate that was chosen.")
    labels: str = Field(description="A hash of all the labels that were used.")
    chosen_among: int = Field(1, ge=1, description="How many candidates were tested on the same labels.")
    learnt_on: str = Field("", description="Hashes of the questions that it learnt from. They count in no calibration.")
    tested_on: str = Field("", description="Hashes of the questions on which it was chosen.")
