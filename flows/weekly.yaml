# People label 2% of the week's traffic, and the judge is calibrated on all labels so far.
# Each run leaves a sheet in .evalstack/review/; take it back with `evalstack review import`.
spec: ../specs/weekly_review.yaml
cron: 0 7 * * MON
timezone: Europe/Berlin
review: ../.evalstack/review
calibrate: true
