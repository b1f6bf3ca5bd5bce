from support.workspace import rows


def test_a_large_export_names_faults_of_its_own_scores_and_of_reused_ones(ws):
    """Other processes check such a run, and the ids of what it reused form spans with a gap between them."""
    ws.run(rows(2000, wrong=[1500]), objective=["exact_match"])
    ws.run(rows(2000, wrong=[1000, 1500]), objective=["exact_match"])
    origin, unused, own = (
        ws.sql("SELECT id FROM scores WHERE step = :step AND position = :at", step=step, at=at)[0][0]
        for step, at in ((1, 1500), (1, 1000), (2, 7))
    )
    ws.sql("UPDATE scores SET reason = 'Fine.' WHERE id IN (:origin, :unused)", origin=origin, unused=unused)
    ws.sql("UPDATE scores SET value = 0.5 WHERE id = :own", own=own)
    ended = ws.process("export", "-o", "scores.csv", "--json", env={"EVALSTACK_LAUNCHER": "off"})
    warning = " ".join(ended.err.split())
    assert ended.json["altered"] and len((ws.folder / "scores.csv").read_text().splitlines()) == 2001
    assert [f"score {number} " in warning for number in (own, origin, unused)] == [True, True, False]
