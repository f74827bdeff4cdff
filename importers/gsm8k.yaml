description: Grade-school word problems (Cobbe et al., 2021)
recognize: row.question and '####' in row.answer
dataset: openai/gsm8k
license: MIT
columns:
  question: question
  solution: answer
decimal: '.'
let:
  gold: solution | extract('####([^#]*)$')
reject:
  - when: gold is none
    reason: missing_gold
    detail: the solution has no '####' line
  - when: question | extract('####|<<[^<>]*=[^<>]*>>')
    reason: gold_leak
    detail: the question holds a part of its solution
kind: number
instructions: question
answer: gold
tags: [subject:arithmetic]
# The paper's models were tuned to end with '####', so its prompt is the bare question. It compares texts: 18.0 fails.
source_rule:
  prompt: question ~ '\n'
  pattern: '#### (-?[0-9.,]+)'
  remove: [',']
  verifier:
    kind: text
    settings:
      expected: gold | trim | replace(',', '')
      exact: true
  oracle: solution
