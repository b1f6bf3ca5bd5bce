# Each run scores the rows that arrived since the last.
# The query makes up traffic, so that the example runs anywhere. Yours will be more like:
#   url: ${TRAFFIC_DATABASE}
#   query: SELECT id, question, answer, contexts FROM chats WHERE created_at >= :start AND created_at < :end
name: monitoring
judge_model: local
dataset:
  sql:
    url: "sqlite://"
    time_as: epoch
    first: 1d
    query: >
      WITH RECURSIVE chats(at) AS (SELECT :start / 600 * 600 UNION ALL SELECT at + 600 FROM chats WHERE at < :end)
      SELECT at AS id, 'What does a basic service cost?' AS question,
             'A basic service costs ' || iif(at % 13 = 0, 95, 59) || ' euros.' AS answer,
             'A basic service costs 59 euros.' AS contexts
      FROM chats WHERE at >= :start AND at < :end

objective:
  - length: {min: 3, max: 150}
  - regex: {id: no_card_number, pattern: '\b(\d[ -]?){16}\b', negate: true}
rag:
  - faithfulness: {sample: 0.1}

gates:
  - {metric: no_card_number, min: 1}
budget: {calls: 500}
