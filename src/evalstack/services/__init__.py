"""One module for each thing that a user does. The command line, the pages and Python all call these."""
