# A list is a choice, {low, high} is a range, and a module's options apply only when it is chosen.
format: 1
growth:
  max_leaves: [4, 8, 16]
training:
  term_penalty: {low: 0.5, high: 4.0, log: true}
taught:
  training:
    term_penalty: {low: 0.02, high: 0.5, log: true}
    synthetic_share: {low: 0.6, high: 1.0, step: 0.05}
