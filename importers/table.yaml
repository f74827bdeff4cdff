description: Any table of prompts and short answers
# A column with no name here is named on the command line, as is the kind.
columns:
  prompt: []
  answer: []
  choices: []
optional: [choices]
instructions: prompt
choices: choices
answer: answer
