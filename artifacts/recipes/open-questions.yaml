description: Short answers that a judge compares with a reference
columns: {question: question, reference: reference}
kind: text
instructions: question
answer: reference
verifier:
  kind: reference
  settings: {references: '[reference]'}
