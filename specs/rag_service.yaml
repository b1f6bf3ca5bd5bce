# A system that answers from retrieved documents. To evaluate a real service, replace the target with:
#   help-desk:
#     http:
#       url: ${HELP_DESK_URL}/ask
#       body: {question: "{{ input }}"}
#       fields: {output: answer, contexts: "documents[*].text", retrieved_ids: "documents[*].id"}
name: rag-service
dataset: data/help_desk.csv
judge_model: local

targets:
  help-desk: {python: bike_shop.help_desk}

objective:
  - latency: 500
judge:
  - use: correctness
rag:
  - faithfulness
  - context_recall
  - retrieval: {id: mrr, measure: mrr}

gates:
  - {metric: faithfulness, min: 0.7}
  - {metric: latency, min: 0.95}
