description: Customer service with a simulated user (tau2-bench; Barres et al., 2025)
recognize: row.user_scenario
dataset: sierra-research/tau2-bench
license: MIT
file_names: '(^|/)tasks\.json$'
columns:
  id: id
  scenario: user_scenario
  criteria: evaluation_criteria
  start: initial_state
optional: [start]
builder: tau
task: built
tags: [competency:tool-use]
