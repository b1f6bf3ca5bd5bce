# `evalstack serve flows` runs this. To score only new traffic each time, give the spec's dataset an `sql:` query.
spec: ../specs/first.yaml
interval: 1h
# notify: ${SLACK_WEBHOOK}
