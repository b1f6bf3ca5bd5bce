"""What the metrics that ask a model share: requests, scales, claims, and the reading of replies."""
