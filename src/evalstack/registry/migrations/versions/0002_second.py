"""The format of release 0.2."""

import json
from datetime import UTC, datetime
from hashlib import sha256

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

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


def upgrade() -> None:
    _stop_reusing_cut_answers()
    _stop_reusing_lost_refusals()
    _stop_reusing_unknown_costs()
    _stop_reusing_cut_prompts()
    _add_run_control()
    _add_model_made_cases()
    _add_windows()
    _add_images()
    _add_failure_kinds()
    _add_metric_reads()
    _add_batches()
    _add_screens()
    _add_label_notes()
    _add_seals()


def _add_run_control() -> None:
    op.add_column("runs", sa.Column("progress", sa.Text()))
    op.add_column("runs", sa.Column("cancelled_at", sa.DateTime(timezone=True)))


def _add_label_notes() -> None:
    op.add_column("labels", sa.Column("note", sa.Text()))


def _add_model_made_cases() -> None:
    op.add_column("runs", sa.Column("model_made_cases", sa.Integer()))


def _add_failure_kinds() -> None:
    op.create_table(
        "failure_kinds",
        sa.Column("step", sa.Integer(), primary_key=True),
        sa.Column("content", sa.Text(), nullable=False),
    )


def _add_images() -> None:
    op.create_table(
        "images",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )


def _add_windows() -> None:
    op.create_table(
        "windows",
        sa.Column("run", sa.Integer(), sa.ForeignKey("runs.number"), primary_key=True),
        sa.Column("database", sa.Text(), nullable=False),
        sa.Column("query", sa.Text(), nullable=False),
    )
    op.create_table(
        "window_rows",
        sa.Column("run", sa.Integer(), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("window_run", sa.Integer(), nullable=False),
        sa.Column("row_key", sa.LargeBinary(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("may_retry", sa.Boolean(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("window_rows_by_window", "window_rows", ["window_run"])


def _add_metric_reads() -> None:
    op.create_table(
        "metric_reads",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("reads", sa.Text(), nullable=False),
    )
    op.create_index("metric_reads_by_run", "metric_reads", ["run", "version"])


def _add_batches() -> None:
    op.add_column("calls", sa.Column("batch", sa.Text()))
    op.create_table(
        "batches",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("model_version", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("endpoint", sa.Text()),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("provider_id", sa.Text()),
        sa.Column("files", sa.Text(), nullable=False),
        sa.Column("is_cancelled", sa.Boolean(), nullable=False),
        sa.Column("is_collected", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "batch_rows",
        sa.Column("batch", sa.Text(), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("sent", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text()),
    )


def _add_screens() -> None:
    op.create_table(
        "screens",
        sa.Column("step", sa.Integer(), sa.ForeignKey("steps.id"), primary_key=True),
        sa.Column("version", sa.Text(), sa.ForeignKey("versions.hash")),
        sa.Column("pilot", sa.Integer(), nullable=False),
        sa.Column("calls_spared", sa.Integer(), nullable=False),
        sa.Column("why_unused", sa.Text()),
    )
    op.create_table(
        "screened_cases",
        sa.Column("step", sa.Integer(), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("trial", sa.Integer(), primary_key=True),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Double(), nullable=False),
        sa.Column("chance", sa.Double(), nullable=False),
        sa.Column("signals", sa.Text(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.execute("DROP VIEW score_lineage")
    op.execute(SCORE_LINEAGE)


def _add_seals() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    for table in ("runs", "run_cases", "calls", "outputs", "scores", "labels", "calibrations"):
        op.add_column(table, sa.Column("salt", sa.LargeBinary()))
    seals = op.create_table(
        "seals",
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("run", sa.Integer()),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
    )
    op.create_index("seals_by_run", "seals", ["run"])
    op.create_table(
        "seal_parts",
        sa.Column("id", serial, primary_key=True),
        sa.Column("seal", sa.Integer()),
        sa.Column("table_name", sa.Text(), nullable=False),
        sa.Column("run", sa.Integer()),
        sa.Column("step", sa.Integer()),
        sa.Column("low", serial, nullable=False),
        sa.Column("high", serial, nullable=False),
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("names", sa.LargeBinary(), nullable=False),
        sa.Column("figures", sa.LargeBinary(), nullable=False),
        sa.Column("texts", sa.LargeBinary(), nullable=False),
    )
    op.create_index("seal_parts_by_seal", "seal_parts", ["seal"])
    op.create_index("seal_parts_by_run", "seal_parts", ["run", "table_name"])
    op.create_index("seal_parts_by_span", "seal_parts", ["table_name", "high", "low"])
    op.create_table("pending_rewrites", sa.Column("seal", sa.Integer(), primary_key=True))
    op.create_table(
        "packs",
        sa.Column("run", sa.Integer(), primary_key=True),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    _begin_chain(seals)


def _begin_chain(seals: sa.Table) -> None:
    """The first seal says which records are older than seals, so that no later one can pass for such a record."""
    keys = {"runs": "number"} | dict.fromkeys(("outputs", "scores", "calls", "labels", "calibrations"), "id")
    last = {
        table: op.get_bind().exec_driver_sql(f"SELECT COALESCE(MAX({key}), 0) FROM {table}").scalar()
        for table, key in keys.items()
    }
    pruned = op.get_bind().exec_driver_sql("SELECT number FROM runs WHERE pruned_at IS NOT NULL ORDER BY number")
    content, moment = json.dumps(last | {"pruned_runs": list(pruned.scalars())}), datetime.now(UTC)
    hashed = json.dumps(
        [1, None, "upgrade", None, content, f"{moment:%Y-%m-%d %H:%M:%S.%f}", []], separators=(",", ":")
    )
    first = {"number": 1, "kind": "upgrade", "content": content, "created_at": moment}
    op.bulk_insert(seals, [first | {"hash": sha256(hashed.encode()).hexdigest()[:32]}])


def _stop_reusing_cut_answers() -> None:
    """Format 0001 has `[secret]` for good where an answer held a key. Reused, it would pass a check for that key."""
    op.execute("UPDATE outputs SET key = NULL WHERE fields LIKE '%[secret]%'")
    op.execute(
        "UPDATE calls SET key = NULL WHERE reply LIKE '%[secret]%' AND EXISTS (SELECT 1 FROM steps "
        "WHERE steps.run = calls.run AND steps.metric IS NULL AND steps.model_version = calls.model_version)"
    )


def _stop_reusing_lost_refusals() -> None:
    """Format 0001 has a reply without content where OpenAI refused. Reused, it would be scored as a blank answer."""
    op.execute(r"""UPDATE calls SET key = NULL WHERE reply = '{"content"\:null,"finish_reason"\:"stop"}'""")
    _work_out_again(r"""fields LIKE '%"output"\:""%'""")


def _stop_reusing_unknown_costs() -> None:
    """Format 0001 has $0 where a price was unknown. Reused, it would pass any limit on cost."""
    _work_out_again(r"""fields LIKE '%"cost_usd"\:0.0,%' OR fields LIKE '%"cost_usd"\:0.0}%'""")


def _work_out_again(condition: str) -> None:
    """A model target's output is made anew from its stored call, which costs nothing."""
    of_models = "SELECT id FROM steps WHERE metric IS NULL AND model_version IS NOT NULL"
    op.execute(f"UPDATE outputs SET key = NULL WHERE ({condition}) AND step IN ({of_models})")


def _stop_reusing_cut_prompts() -> None:
    """Ollama was not sent a window, and silently cut a prompt to its own: 2,048 tokens at the least."""
    on_ollama = r"""SELECT hash FROM versions WHERE kind = 'model' AND content LIKE '%"model"\:"ollama%'"""
    may_be_cut = f"model_version IN ({on_ollama}) AND (input_tokens >= 2000 OR LENGTH(request) >= 8000)"
    op.execute(f"UPDATE calls SET key = NULL WHERE {may_be_cut}")
    steps = f"SELECT id FROM steps WHERE model_version IN (SELECT model_version FROM calls WHERE {may_be_cut})"
    for table in ("outputs", "scores"):
        op.execute(f"UPDATE {table} SET key = NULL WHERE step IN ({steps})")
