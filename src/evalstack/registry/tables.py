"""The tables. Their comments are the reference in the docs; every change here needs a migration."""

from typing import Any

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, MetaData, Table, Text, text

from evalstack.registry.types import AnyText, JsonText, Moment, Serial

REVISION = "0002"
metadata = MetaData()


def _column(name: str, kind: Any, doc: str, *rules: Any, null: bool = False, key: bool = False) -> Column[Any]:
    return Column(name, kind, *rules, doc=doc, nullable=null, primary_key=key)


def _salt() -> Column[Any]:
    return _column("salt", LargeBinary, "With which its text is hashed for a seal. It goes with the text.", null=True)


def _where_set(table: str, column: str) -> Index:
    is_set = text(f"{column} IS NOT NULL")
    return Index(f"{table}_by_{column}", column, sqlite_where=is_set, postgresql_where=is_set)


versions = Table(
    "versions",
    metadata,
    _column("hash", Text, "Of kind and content.", key=True),
    _column("kind", Text, "`prompt`, `model`, `judge`, `metric`, `target`, `screen` or `simulator`."),
    _column("content", JsonText, "All that the version covers."),
    _column("created_at", Moment, "When it was first used."),
    info={"doc": "Every version that a run has used."},
)

version_names = Table(
    "version_names",
    metadata,
    _column("name", AnyText, "A metric's id or a target's name.", key=True),
    _column("number", Integer, "The 3 of `tone@3`.", key=True),
    _column("hash", Text, "A judge's, metric's or target's version.", ForeignKey("versions.hash")),
    info={"doc": "The names by which people know versions."},
)

runs = Table(
    "runs",
    metadata,
    _column("number", Integer, "Counts the runs of this store.", key=True),
    _column("id", Text, "The id that commands take."),
    _column("kind", Text, "`run`, or another word, such as `calibration`, for one that only serves another command."),
    _column("spec", AnyText, "The spec's `name`."),
    _column("spec_path", AnyText, "Where the spec lay."),
    _column("spec_text", AnyText, "Without secrets and inline cases."),
    _column("git_commit", Text, "Of the workspace, with `-dirty` if it had changes.", null=True),
    _column("evalstack_version", Text, "The release that ran it."),
    _column("dataset_hash", Text, "Of the cases, whatever their order."),
    _column("cases", Integer, "How many rows the data had."),
    _column("status", Text, "`running`, `passed`, `failed`, `incomplete`, `no_data` or `crashed`."),
    _column("started_at", Moment, "UTC, as every time here."),
    _column("finished_at", Moment, "Null while it runs. Once set, it gets no further result.", null=True),
    _column("alive_at", Moment, "Its last sign of life."),
    _column("process", JsonText, "Host, process id and start time, by which a killed run is recognised."),
    _column("shuffle_seed", Integer, "Of the order of cases, under `--stop-early`.", null=True),
    _column("flow", AnyText, "The recurring flow that started it.", null=True),
    _column("pins_baseline", Boolean, "It had no baseline yet, and so may become one.", null=True),
    _column("window_start", Moment, "Of a query's rows.", null=True),
    _column("window_end", Moment, "Of a query's rows.", null=True),
    _column("window_closed", Boolean, "Every row has an outcome, and the next window starts at its end.", null=True),
    _column("pruned_at", Moment, "When its text was blanked.", null=True),
    _column("flow_run", Text, "Prefect's id for it.", null=True),
    _column("report", JsonText, "Its results and gate outcomes, frozen when it finished.", null=True),
    _column("progress", JsonText, "How far each step has come, while it runs.", null=True),
    _column("cancelled_at", Moment, "When it was asked to stop.", null=True),
    _column("model_made_cases", Integer, "How many of its rows have `made_by: model`.", null=True),
    _salt(),
    Index("runs_by_id", "id", unique=True),
    Index("runs_by_flow", "flow", "number"),
    Index("runs_by_spec", "spec", "number"),
    info={"doc": "One row for each run."},
)

steps = Table(
    "steps",
    metadata,
    _column("id", Integer, "", key=True),
    _column("run", Integer, "The run's number.", ForeignKey("runs.number")),
    _column("target", AnyText, "A target's name, or `recorded`."),
    _column("metric", AnyText, "The metric's id; null for the step that calls the target.", null=True),
    _column("layer", Text, "Of the decision path.", null=True),
    _column("label", AnyText, "Such as `tone@3`."),
    _column("version", Text, "The metric's or the target's.", ForeignKey("versions.hash")),
    _column("judge_version", Text, "For a judge.", null=True),
    _column("prompt_version", Text, "Where it has a prompt.", null=True),
    _column("model_version", Text, "Where it has a model.", null=True),
    _column("settings", JsonText, "What is in no version: `when`, `sample`, `pass_at`, inputs and earlier steps."),
    _column("scored", Integer, "How many cases it scored, once its run has finished.", null=True),
    Index("steps_by_run", "run"),
    info={"doc": "The plan of each run: one row for each target, and for each metric on each target."},
)

cases = Table(
    "cases",
    metadata,
    _column("key", LargeBinary, "The hash of `fields`.", key=True),
    _column("fields", Text, "JSON, under our field names. Null once pruned.", null=True),
    info={"doc": "The content of cases, stored once however many runs use it."},
)

images = Table(
    "images",
    metadata,
    _column("name", Text, "As cases and requests hold it: the hash of `content`, its size and its format.", key=True),
    _column("content", LargeBinary, "The file's bytes."),
    info={"doc": "Each image, stored once. `prune` removes it with the last case that names it."},
)

run_cases = Table(
    "run_cases",
    metadata,
    _column("run", Integer, "The run's number.", key=True),
    _column("position", Integer, "The case's place in the run.", key=True),
    _column("case_id", Text, "Given, or derived from the input."),
    _column("trial", Integer, "From the data's `trial` column."),
    _column("cluster", Text, "The value of the `cluster` column.", null=True),
    _column("slices", JsonText, "The values of the `slices` columns.", null=True),
    _column("case_key", LargeBinary, "Into `cases`."),
    _salt(),
    Index("run_cases_by_id", "case_id", "run"),
    sqlite_with_rowid=False,
    info={"doc": "The cases of each run."},
)

calls = Table(
    "calls",
    metadata,
    _column("id", Serial, "", key=True),
    _column("key", LargeBinary, "Of model version, request and trial. Null where it may not be reused.", null=True),
    _column("run", Integer, "The run that paid for it."),
    _column("model_version", Text, "What was asked for."),
    _column("model_served", AnyText, "What the provider says answered.", null=True),
    _column("request", JsonText, "The messages and parameters sent.", null=True),
    _column("reply", JsonText, "The raw reply, with any reasoning.", null=True),
    _column("error", AnyText, "Why it failed, or why the reply was refused.", null=True),
    _column("attempts", Integer, "How many requests it took."),
    _column("input_tokens", Integer, "As the provider counted.", null=True),
    _column("output_tokens", Integer, "As the provider counted.", null=True),
    _column("cost_usd", Double, "Null is unknown, not free.", null=True),
    _column("latency_ms", Double, "Of the last attempt.", null=True),
    _column("created_at", Moment, ""),
    _column("batch", AnyText, "The provider's id of the batch that it went in. Null for a live call.", null=True),
    _salt(),
    _where_set("calls", "key"),
    Index("calls_by_run", "run"),
    info={"doc": "Every request to a model."},
)

batches = Table(
    "batches",
    metadata,
    _column("name", Text, "Ours, from before it was sent.", key=True),
    _column("run", Integer, "The run that sent it or, later, picked it up."),
    _column("model_version", Text, "What was asked for."),
    _column("model", AnyText, "Its LiteLLM id."),
    _column("endpoint", AnyText, "Without credentials.", null=True),
    _column("size", Integer, "How many requests it has."),
    _column("provider_id", AnyText, "Null until the provider has taken it.", null=True),
    _column("files", JsonText, "The ids of what is still to be deleted at the provider."),
    _column("is_cancelled", Boolean, ""),
    _column("is_collected", Boolean, "It has ended, and its replies are in its rows."),
    _column("created_at", Moment, ""),
    info={"doc": "Batches at providers. One is removed when it has neither rows nor files left."},
)

batch_rows = Table(
    "batch_rows",
    metadata,
    _column("batch", Text, "Into `batches`.", key=True),
    _column("position", Integer, "", key=True),
    _column("key", LargeBinary, "Of model version and request."),
    _column("sent", JsonText, "The parameters that were sent, and any messages that ask again."),
    _column("outcome", JsonText, "The reply with its tokens, once the batch is collected.", null=True),
    info={"doc": "The requests in batches. One is removed when its reply has become a row of `calls`."},
)


def _result_columns() -> list[Column[Any]]:
    return [
        _column("id", Serial, "", key=True),
        _column("step", Integer, "Into `steps`."),
        _column("position", Integer, "Into `run_cases`, with the step's run."),
        _column("trial", Integer, ""),
        _column("key", LargeBinary, "The cache key, on a row that may be reused.", null=True),
        _column("origin", Serial, "The row that this one reuses, which holds the text.", null=True),
        _column("computed_in", Integer, "The number of the run that computed it."),
        _column("computed_at", Moment, ""),
        _column("model_served", AnyText, "What the provider says answered.", null=True),
        _column("calls", JsonText, "The ids of the calls that it rests on.", null=True),
    ]


outputs = Table(
    "outputs",
    metadata,
    *_result_columns(),
    _column("status", Text, "`produced` or `error`."),
    _column(
        "fields", JsonText, "`output` and whatever else the target gave, with latency, tokens and cost.", null=True
    ),
    _column("reason", AnyText, "The error.", null=True),
    _salt(),
    Index("outputs_by_step", "step", "position", "trial", unique=True),
    _where_set("outputs", "key"),
    info={"doc": "What each target answered in each run."},
)

scores = Table(
    "scores",
    metadata,
    *_result_columns(),
    _column("status", Text, "`scored`, `skipped` or `error`."),
    _column("skip_cause", Text, "`when`, `sample`, `stop_early`, `passed`, `output` or `data`.", null=True),
    _column("value", Double, "Only where scored.", null=True),
    _column("counts", JsonText, "Sufficient statistics, from which corpus figures are computed.", null=True),
    _column("reason", AnyText, "Why.", null=True),
    _column("details", JsonText, "Claims, fields and the like.", null=True),
    _salt(),
    Index("scores_by_step", "step", "position", "trial", unique=True),
    _where_set("scores", "key"),
    info={"doc": "One row for each score of each run. Rows are only ever added."},
)

screens = Table(
    "screens",
    metadata,
    _column("step", Integer, "Into `steps`.", ForeignKey("steps.id"), key=True),
    _column("version", Text, "Of the fitted screen, if one could be fitted.", ForeignKey("versions.hash"), null=True),
    _column("pilot", Integer, "How many cases the judge scored for it to learn from."),
    _column("calls_spared", Integer, "What the cases that it settled would have taken."),
    _column("why_unused", AnyText, "Why it settled no case.", null=True),
    info={"doc": "The screen of each step that has one."},
)

screened_cases = Table(
    "screened_cases",
    metadata,
    _column("step", Integer, "Into `screens`.", key=True),
    _column("position", Integer, "Into `run_cases`, with the step's run.", key=True),
    _column("trial", Integer, "", key=True),
    _column("role", Text, "`settled` by the screen, `audited` by the judge, or `judged` in an earlier run."),
    _column("verdict", Double, "The screen's: 1 or 0."),
    _column("chance", Double, "Of a pass, by the screen."),
    _column("signals", JsonText, "Their values, in the order of the screen's version."),
    sqlite_with_rowid=False,
    info={"doc": "The cases that a screen was sure of."},
)

metric_reads = Table(
    "metric_reads",
    metadata,
    _column("id", Serial, "", key=True),
    _column("run", Integer, "The run's number."),
    _column("version", Text, "The metric's."),
    _column("place", AnyText, "The folder of its code, and the working folder."),
    _column("reads", JsonText, "Kind, path and hash of each file or folder; and whether it connected to anything."),
    Index("metric_reads_by_run", "run", "version"),
    info={"doc": "What your own metrics read in each run. Their scores are reused only while all of it is unchanged."},
)

labels = Table(
    "labels",
    metadata,
    _column("id", Serial, "", key=True),
    _column("spec", AnyText, "The spec's `name`."),
    _column("metric", AnyText, "The id of the judge whose question it answers."),
    _column("score", Serial, "The score beside which it was given, and through which its case is found."),
    _column("subject", LargeBinary, "The hash of the case and the output that were labelled."),
    _column("value", Double, "From 0 to 1."),
    _column("scale", AnyText, "On which it was given."),
    _column("rater", AnyText, "A rater's latest label of an output is the one that counts."),
    _column("made_by", Text, "`human` or `model`. Only the first kind is ever counted."),
    _column("origin", Text, "`review`, or `withdrawn` to undo that; `chosen` by `--where`; `column` of the data."),
    _column("created_at", Moment, ""),
    _column("note", AnyText, "Why, in the rater's words. Pruning blanks it.", null=True),
    _salt(),
    Index("labels_by_metric", "spec", "metric"),
    info={"doc": "Labels of outputs. Rows are only ever added."},
)

calibrations = Table(
    "calibrations",
    metadata,
    _column("id", Integer, "", key=True),
    _column("judge_version", Text, "The version that was measured.", ForeignKey("versions.hash")),
    _column("metric", AnyText, "The judge's id at the time."),
    _column("run", Integer, "The run that judged the labelled outputs.", ForeignKey("runs.number")),
    _column("n", Integer, "Labelled outputs that the judge scored."),
    _column("accuracy", Double, "", null=True),
    _column("kappa", Double, "Weighted on an ordered scale.", null=True),
    _column("report", JsonText, "All its figures."),
    _column("created_at", Moment, ""),
    _salt(),
    Index("calibrations_by_judge", "judge_version"),
    info={"doc": "Each measurement of a judge version against people. Rows are only ever added."},
)

failure_kinds = Table(
    "failure_kinds",
    metadata,
    _column("step", Integer, "The metric on one target.", key=True),
    _column("content", JsonText, "Each kind's name, description, examples and cases, and how they were grouped."),
    info={"doc": "The kinds that `failures` last found. Their text may quote cases, and is removed with the run's."},
)

announcements = Table(
    "announcements",
    metadata,
    _column("flow", AnyText, "A recurring flow.", key=True),
    _column("state", JsonText, "Gates, drift and served models, as last told."),
    _column("announced_at", Moment, ""),
    info={"doc": "What each recurring flow has told its recipients, so that it tells only of changes."},
)

windows = Table(
    "windows",
    metadata,
    _column("run", Integer, "The run's number.", ForeignKey("runs.number"), key=True),
    _column("database", Text, "The hash of its address, without credentials, then of any variables in the query."),
    _column("query", Text, "The hash of its text and of the columns that tell its rows apart."),
    info={"doc": "What each run with a window of time read from."},
)

window_rows = Table(
    "window_rows",
    metadata,
    _column("run", Integer, "The run's number.", key=True),
    _column("position", Integer, "Into `run_cases`.", key=True),
    _column("window_run", Integer, "The run in whose window the row lies: an earlier one if it is late or retried."),
    _column("row_key", LargeBinary, "The hash of its id, if it has one, then that of its input and output."),
    _column("attempt", Integer, "1 in the first run that took it."),
    _column("may_retry", Boolean, "After an error, the next run takes it again."),
    Index("window_rows_by_window", "window_run"),
    sqlite_with_rowid=False,
    info={"doc": "The rows that each run took from a query, so that none is missed or taken twice."},
)

seals = Table(
    "seals",
    metadata,
    _column("number", Integer, "Its place in the chain.", key=True),
    _column("kind", Text, "`run`, `crash`, `calls`, `labels`, `calibrations`, `upgrade`, `prune`, `erase` or `mask`."),
    _column("run", Integer, "The number of the run that it seals.", null=True),
    _column("content", JsonText, "A run's pack, by hash; what went under a receipt; the last ids before `upgrade`."),
    _column("created_at", Moment, ""),
    _column("hash", Text, "Of the other columns, of its parts and of the seal before it."),
    Index("seals_by_run", "run"),
    info={"doc": "The chain of seals. The last three kinds are receipts for text that was removed."},
)

seal_parts = Table(
    "seal_parts",
    metadata,
    _column("id", Serial, "", key=True),
    _column("seal", Integer, "Into `seals`. Null until its run has ended.", null=True),
    _column("table_name", Text, "The table whose rows it lists."),
    _column("run", Integer, "The run that they belong to.", null=True),
    _column("step", Integer, "The step that they belong to.", null=True),
    _column("low", Serial, "The lowest of `names`."),
    _column("high", Serial, "The highest."),
    _column("hash", LargeBinary, "Of the other columns but `seal`."),
    _column("names", LargeBinary, "The rows' ids, as 64-bit integers."),
    _column("figures", LargeBinary, "For each row, a 16-byte hash of all but its text. Empty in a receipt."),
    _column("texts", LargeBinary, "The same of its salt and its text. Empty if none has text."),
    Index("seal_parts_by_run", "run", "table_name"),
    Index("seal_parts_by_span", "table_name", "high", "low"),
    Index("seal_parts_by_seal", "seal"),
    info={"doc": "The rows that each seal covers, with their hashes."},
)

packs = Table(
    "packs",
    metadata,
    _column("run", Integer, "The run's number.", key=True),
    _column("content", LargeBinary, "A salt, and NumPy arrays of its ids and values. Its hash is in the run's seal."),
    info={
        "doc": "A copy of each large run's figures, which comparisons read. It goes when any of the run's text does."
    },
)

pending_rewrites = Table(
    "pending_rewrites",
    metadata,
    _column("seal", Integer, "Into `seals`.", key=True),
    info={"doc": "The receipts whose text may linger in the database's files, until those have been rewritten."},
)

SCORE_LINEAGE = """
CREATE VIEW score_lineage AS
SELECT s.id AS score_id, r.id AS run_id, r.spec, c.case_id, s.trial, m.target, m.metric, s.status, s.value,
       COALESCE(s.reason, o.reason) AS reason, m.version AS metric_version, m.judge_version, m.prompt_version,
       m.model_version, s.model_served, t.version AS target_version, t.prompt_version AS target_prompt_version,
       t.model_version AS target_model_version, computing.id AS computed_in_run, s.computed_at AS scored_at,
       CASE WHEN s.status <> 'scored' THEN NULL WHEN d.role = 'settled' THEN 'screen'
            WHEN m.judge_version IS NULL THEN 'metric' ELSE 'judge' END AS decided_by
FROM runs r
JOIN steps m ON m.run = r.number
JOIN scores s ON s.step = m.id
JOIN run_cases c ON c.run = m.run AND c.position = s.position
LEFT JOIN runs computing ON computing.number = s.computed_in
LEFT JOIN scores o ON o.id = s.origin
LEFT JOIN screened_cases d ON d.step = s.step AND d.position = s.position AND d.trial = s.trial
LEFT JOIN steps t ON t.run = m.run AND t.target = m.target AND t.metric IS NULL
"""
