"""Sizes past which input is refused. Each stands well above what people bring."""

FIELD_CHARACTERS = 10_000_000
LINE_CHARACTERS = 50_000_000
ID_CHARACTERS = 500
SLICE_VALUES = 1_000
NESTING = 100
SPEC_BYTES = 20_000_000  # and any other YAML file
JSON_BYTES = 250_000_000  # one JSON document is read whole
WORKBOOK_BYTES = 2_000_000_000  # unpacked
DOCUMENT_BYTES = 200_000_000  # of a PDF or Word file that cases are written from
DOCUMENT_TEXT_BYTES = 20_000_000  # of a Markdown, text or HTML file, and of a Word file's unpacked text
DOCUMENT_PAGES = 10_000
CORPUS_FILES = 100_000
CORPUS_CHARACTERS = 100_000_000
GENERATED_CASES = 10_000
IMAGE_BYTES = 20_000_000
IMAGE_PIXELS = 64_000_000
IMAGES_IN_A_CASE = 100  # in its `images`
YAML_ALIAS_VALUES = 1_000_000  # values that aliases add to a document
UNEQUAL_CALLS = 5_000  # of one tool in one case, on each side, that have no equal on the other
FAILED_JSON_STARTS = 50  # brackets in a text that open no JSON; each may scan to the end of the text
PROBLEMS_SHOWN = 10  # faulty rows after which data is refused without reading on
REGEX_SECONDS = 1.0
CALLS_WITHOUT_BUDGET = 10_000
ATTEMPTS = 5
ROW_ATTEMPTS = 3  # runs that take a query's row while it has an error
WINDOWS_READ_AGAIN = 3  # for rows that were committed late
