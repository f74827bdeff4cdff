# The sentences that ask for each encoding. `--words FILE` replaces any of them with a file of the same shape.
# Each is a Jinja template that is given `what` (from the table below) and `path` (the answer file).
# An encoding has one sentence, or one for each answer kind with `default` for the rest.
# The examples hold no word such as ANSWER, because small models hand that word in.
what:
  number: the final answer as a single number
  math: the final answer as a mathematical expression
  choice: the letter of the correct option
  text: the final answer
encodings:
  plain: End your reply with a line that holds only {{ what }}.
  boxed: 'End your reply with {{ what }}, in this form: \boxed{...}'
  json: 'End your reply with a JSON object that holds {{ what }}, in this form: {"answer": "..."}'
  xml: 'End your reply with {{ what }}, in this form: <answer>...</answer>'
  file: Write {{ what }}, and nothing else, to the file {{ path }}.
# Added by a target whose agents have no final message.
reply_in_file: Write your reply to the file {{ path }}.
