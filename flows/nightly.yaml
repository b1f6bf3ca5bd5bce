# A regression suite. The first complete run is the baseline until `baseline:` names another.
spec: ../specs/regression.yaml
cron: 0 2 * * *
timezone: Europe/Berlin
# notify: ${SLACK_WEBHOOK}
