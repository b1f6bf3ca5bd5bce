# Production traffic: cheap checks on all of it, the judge on a sample.
spec: ../specs/monitoring.yaml
interval: 1h
# notify: ${SLACK_WEBHOOK}
