# Two prompts side by side. The embedded model needs no key; for a real one, write `model: grader`.
name: prompt-comparison
dataset:
  cases:
    - {input: The brakes failed on the first ride., reference: negative}
    - {input: "Light, quick, and it arrived a day early.", reference: positive}
    - {input: I waited six weeks and nobody answered my emails., reference: negative}
    - {input: The workshop fixed my gears while I had a coffee., reference: positive}
    - {input: The paint began to peel after a month., reference: negative}
    - {input: Best saddle I have owned., reference: positive}
    - {input: "The wrong size came, twice.", reference: negative}
    - {input: The battery still lasts all week., reference: positive}

targets:
  matrix:
    model: local
    prompts:
      open: "What does the customer think? {{ input }}"
      closed: sentiment  # registry/prompts/sentiment.j2

objective:
  - classification: {labels: [positive, negative]}
  - length: {max: 1}
