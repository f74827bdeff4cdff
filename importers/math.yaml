description: Competition mathematics (Hendrycks et al., 2021), and corpora in its shape
recognize: row.problem and (row.level is defined or row.answer is defined or 'boxed' in row.solution)
dataset: EleutherAI/hendrycks_math
license: MIT
columns:
  problem: [problem, question]
  given: [ground_truth, answer]
  solution: solution
  subject: [subject, type]
  level: level
optional: [given, solution, subject, level]
let:
  # Some copies put the whole solution where the answer should be.
  gold: >-
    given | extract('(?s).*The answer is:\\s*(.+)') or given | last_box or given | text or solution | last_box
reject:
  - when: not gold
    reason: missing_gold
    detail: it has no answer, and no solution with a box
kind: math
instructions: problem
answer: gold
verifier:
  kind: math
  settings:
    expected: gold
    ordered: >-
      problem | extract('(?i)in (?:increasing|decreasing|ascending|descending|that) order|from (?:least|smallest) to')
      is not none
row_tags:
  subject: subject or 'mathematics'
  level: level | extract('\\d')
