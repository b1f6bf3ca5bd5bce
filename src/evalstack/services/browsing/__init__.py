"""Looking through what is stored: specs, runs, cases and comparisons, as the pages show them."""
