description: Modules that a pytest suite tests
columns: {task: task, solution: solution, suite: suite, required: required}
kind: code
instructions: task
answer: solution
files:
  test_solution.py: suite
verifier:
  kind: pytest
  settings: {must_pass: required}
