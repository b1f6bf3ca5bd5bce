# The help desk against its own past. Alone, run it with `--baseline`; flows/nightly.yaml pins one.
name: regression
dataset: data/help_desk.csv
judge_model: local

targets:
  help-desk: {python: bike_shop.help_desk}

objective:
  - token_f1
rag:
  - faithfulness

gates:
  - {metric: token_f1, max_drop: 0.02}
  - {metric: faithfulness, max_drop: 0.02}
