"""The first format of the store."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
SCORE_LINEAGE = """
CREATE VIEW score_lineage AS
SELECT s.id AS score_id, r.id AS run_id, r.spec, c.case_id, s.trial, m.target, m.metric, s.status, s.value,
       COALESCE(s.reason, o.reason) AS reason, m.version AS metric_version, m.judge_version, m.prompt_version,
       m.model_version, s.model_served, t.version AS target_version, t.prompt_version AS target_prompt_version,
       t.model_version AS target_model_version, computing.id AS computed_in_run, s.computed_at AS scored_at
FROM runs r
JOIN steps m ON m.run = r.number
JOIN scores s ON s.step = m.id
JOIN run_cases c ON c.run = m.run AND c.position = s.position
LEFT JOIN runs computing ON computing.number = s.computed_in
LEFT JOIN scores o ON o.id = s.origin
LEFT JOIN steps t ON t.run = m.run AND t.target = m.target AND t.metric IS NULL
"""


def upgrade() -> None:
    op.create_table(
        "announcements",
        sa.Column("flow", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("announced_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("flow"),
        info={"doc": "What each recurring flow has told its recipients, so that it tells only of changes."},
    )
    op.create_table(
        "calls",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("key", sa.LargeBinary()),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("model_version", sa.Text(), nullable=False),
        sa.Column("model_served", sa.Text()),
        sa.Column("request", sa.Text()),
        sa.Column("reply", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.Integer()),
        sa.Column("output_tokens", sa.Integer()),
        sa.Column("cost_usd", sa.Double()),
        sa.Column("latency_ms", sa.Double()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        info={"doc": "Every request to a model."},
    )
    op.create_index(
        "calls_by_key",
        "calls",
        ["key"],
        sqlite_where=sa.text("key IS NOT NULL"),
        postgresql_where=sa.text("key IS NOT NULL"),
    )
    op.create_index("calls_by_run", "calls", ["run"])
    op.create_table(
        "cases",
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("fields", sa.Text()),
        sa.PrimaryKeyConstraint("key"),
        info={"doc": "The content of cases, stored once however many runs use it."},
    )
    op.create_table(
        "labels",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("score", SERIAL, nullable=False),
        sa.Column("subject", sa.LargeBinary(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("scale", sa.Text(), nullable=False),
        sa.Column("rater", sa.Text(), nullable=False),
        sa.Column("made_by", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        info={"doc": "Labels of outputs. Rows are only ever added."},
    )
    op.create_index("labels_by_metric", "labels", ["spec", "metric"])
    op.create_table(
        "outputs",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("trial", sa.Integer(), nullable=False),
        sa.Column("key", sa.LargeBinary()),
        sa.Column("origin", SERIAL),
        sa.Column("computed_in", sa.Integer(), nullable=False),
        sa.Column("computed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("model_served", sa.Text()),
        sa.Column("calls", sa.Text()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("fields", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        info={"doc": "What each target answered in each run."},
    )
    op.create_index(
        "outputs_by_key",
        "outputs",
        ["key"],
        sqlite_where=sa.text("key IS NOT NULL"),
        postgresql_where=sa.text("key IS NOT NULL"),
    )
    op.create_index("outputs_by_step", "outputs", ["step", "position", "trial"], unique=True)
    op.create_table(
        "run_cases",
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("trial", sa.Integer(), nullable=False),
        sa.Column("cluster", sa.Text()),
        sa.Column("slices", sa.Text()),
        sa.Column("case_key", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run", "position"),
        info={"doc": "The cases of each run."},
        sqlite_with_rowid=False,
    )
    op.create_index("run_cases_by_id", "run_cases", ["case_id", "run"])
    op.create_table(
        "runs",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("spec_path", sa.Text(), nullable=False),
        sa.Column("spec_text", sa.Text(), nullable=False),
        sa.Column("git_commit", sa.Text()),
        sa.Column("evalstack_version", sa.Text(), nullable=False),
        sa.Column("dataset_hash", sa.Text(), nullable=False),
        sa.Column("cases", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.Column("alive_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("shuffle_seed", sa.Integer()),
        sa.Column("flow", sa.Text()),
        sa.Column("pins_baseline", sa.Boolean()),
        sa.Column("window_start", sa.DateTime(timezone=True)),
        sa.Column("window_end", sa.DateTime(timezone=True)),
        sa.Column("window_closed", sa.Boolean()),
        sa.Column("pruned_at", sa.DateTime(timezone=True)),
        sa.Column("flow_run", sa.Text()),
        sa.Column("report", sa.Text()),
        sa.PrimaryKeyConstraint("number"),
        info={"doc": "One row for each run."},
    )
    op.create_index("runs_by_flow", "runs", ["flow", "number"])
    op.create_index("runs_by_id", "runs", ["id"], unique=True)
    op.create_index("runs_by_spec", "runs", ["spec", "number"])
    op.create_table(
        "scores",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("trial", sa.Integer(), nullable=False),
        sa.Column("key", sa.LargeBinary()),
        sa.Column("origin", SERIAL),
        sa.Column("computed_in", sa.Integer(), nullable=False),
        sa.Column("computed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("model_served", sa.Text()),
        sa.Column("calls", sa.Text()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("skip_cause", sa.Text()),
        sa.Column("value", sa.Double()),
        sa.Column("counts", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("details", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        info={"doc": "One row for each score of each run. Rows are only ever added."},
    )
    op.create_index(
        "scores_by_key",
        "scores",
        ["key"],
        sqlite_where=sa.text("key IS NOT NULL"),
        postgresql_where=sa.text("key IS NOT NULL"),
    )
    op.create_index("scores_by_step", "scores", ["step", "position", "trial"], unique=True)
    op.create_table(
        "versions",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("hash"),
        info={"doc": "Every version that a run has used."},
    )
    op.create_table(
        "calibrations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("judge_version", sa.Text(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("n", sa.Integer(), nullable=False),
        sa.Column("accuracy", sa.Double()),
        sa.Column("kappa", sa.Double()),
        sa.Column("report", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["judge_version"], ["versions.hash"]),
        sa.ForeignKeyConstraint(["run"], ["runs.number"]),
        sa.PrimaryKeyConstraint("id"),
        info={"doc": "Each measurement of a judge version against people. Rows are only ever added."},
    )
    op.create_index("calibrations_by_judge", "calibrations", ["judge_version"])
    op.create_table(
        "steps",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("metric", sa.Text()),
        sa.Column("layer", sa.Text()),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("judge_version", sa.Text()),
        sa.Column("prompt_version", sa.Text()),
        sa.Column("model_version", sa.Text()),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("scored", sa.Integer()),
        sa.ForeignKeyConstraint(["run"], ["runs.number"]),
        sa.ForeignKeyConstraint(["version"], ["versions.hash"]),
        sa.PrimaryKeyConstraint("id"),
        info={"doc": "The plan of each run: one row for each target, and for each metric on each target."},
    )
    op.create_index("steps_by_run", "steps", ["run"])
    op.create_table(
        "version_names",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["hash"], ["versions.hash"]),
        sa.PrimaryKeyConstraint("name", "number"),
        info={"doc": "The names by which people know versions."},
    )
    op.execute(SCORE_LINEAGE)
