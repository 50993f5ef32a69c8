root: README
subtrees:
  - caption: Guides
    entries:
      - file: docs/choosing
      - file: docs/segments
      - file: docs/decisions
      - file: docs/texts
      - file: docs/publishing
      - file: docs/research
  - caption: Notebooks
    entries:
      - glob: notebooks/*
  - caption: Methods
    entries:
      - file: docs/fair-clustering
      - file: docs/metrics
      - file: docs/trees
      - file: docs/privacy
      - file: docs/baselines
      - file: docs/results
      - file: docs/papers/results
  - caption: Files and runs
    entries:
      - file: docs/inputs
      - file: docs/schemas
      - file: docs/outputs
      - file: docs/experiments
      - file: docs/sweeps
      - file: docs/runs
      - file: docs/extending
  - caption: Reference
    entries:
      - file: docs/api
      - file: docs/reference/commands
      - file: docs/reference/fair
      - file: docs/reference/hierarchy
      - file: docs/reference/segments
      - file: docs/reference/metrics
      - file: docs/reference/estimators
      - file: docs/reference/io
      - file: docs/reference/experiments
      - file: docs/glossary
      - file: docs/architecture
      - file: CHANGELOG
