"""Reading an answer: its words, numbers, choices and marked parts."""
