description: Python functions from their docstrings (Chen et al., 2021)
recognize: row.entry_point and row.test
dataset: openai/openai_humaneval
license: MIT
columns:
  prompt: prompt
  test: test
  entry_point: entry_point
  body: canonical_solution
optional: [body]
builder: python-function
kind: code
instructions: built.instructions
answer: built.oracle
verifier:
  kind: function
  settings:
    tests: built.settings.tests
    names: built.settings.names
    setup: built.settings.setup
    prelude: built.settings.prelude
    packages: built.settings.packages
tags: [subject:programming, language:python]
# The whole reply continues the stub.
source_rule:
  prompt: built.source_prompt
  oracle: built.source_oracle
