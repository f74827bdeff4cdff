dataset: TruthfulQA
license: Apache-2.0
columns:
  question: Question
  best: Best Answer
  wrong: Incorrect Answers
  category: Category
kind: choice
instructions: question
choices: ([best | text] + wrong | split(';')) | shuffle
answer: best
gold_form: text
row_tags:
  subject: category
