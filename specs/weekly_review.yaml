# A week of traffic, of which a random 2% is judged and goes to people.
# The query makes up traffic, so that the example runs anywhere. Yours will be more like:
#   url: ${TRAFFIC_DATABASE}
#   query: SELECT id, question, answer, contexts FROM chats WHERE created_at >= :start AND created_at < :end
name: weekly-review
judge_model: local
dataset:
  sql:
    url: "sqlite://"
    time_as: epoch
    first: 7d
    query: >
      WITH RECURSIVE chats(at) AS (SELECT :start / 600 * 600 UNION ALL SELECT at + 600 FROM chats WHERE at < :end)
      SELECT at AS id, 'What does a basic service cost?' AS question,
             'A basic service costs ' || iif(at % 13 = 0, 95, 59) || ' euros.' AS answer,
             'A basic service costs 59 euros.' AS contexts
      FROM chats WHERE at >= :start AND at < :end

rag:
  - faithfulness: {sample: 0.02}

human:
  sample: 0.02
