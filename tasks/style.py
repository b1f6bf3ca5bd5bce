"""A metric of your own is a plain function whose parameters name the fields that it reads."""


def no_shouting(output, *, most_marks: int = 1):
    """1 when the answer has few exclamation marks and no long word in capitals."""
    loud = [word for word in output.split() if len(word) > 3 and word.isalpha() and word.isupper()]
    calm = output.count("!") <= most_marks and not loud
    return calm, None if calm else f"{output.count('!')} exclamation marks, {len(loud)} words in capitals."
