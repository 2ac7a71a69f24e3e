# --max-terms and --frontier terms lay these settings over those of any bundled study.
format: 1
description: Your own table, as a tree that a person can read (--data and --target)
time: 1m
space: readable
data: {compress_skew: false}
max_terms: 10

modules: {root: null, transformer: null, router: question, solver: terms}
growth: {actions: [split], max_leaves: 16, max_depth: 6}
teacher: auto
training: {term_penalty: 2.0}
refinement: {final_factor: 0}
experimental: {packing: false, split_significance: 0, min_rows_to_split: 0, trial_share: 0.3}
taught:
  training: {synthetic_share: 0.9, term_penalty: 0.05}
  refinement: {refit_steps: 1}
  experimental: {split_significance: -1, refit_share: 0.27, max_synthetic_rows: 60000}
