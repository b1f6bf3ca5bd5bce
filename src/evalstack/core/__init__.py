"""What every other room shares: cases, scores, versions, templates, secrets and errors."""
