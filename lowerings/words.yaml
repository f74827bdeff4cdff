# The sentences that ask for each encoding. `--words FILE` replaces any of them with a file of the same shape.
# Each is a Jinja template that is given `what` (from the table below) and `path` (the answer file).
# An encoding has one sentence, or one for each answer kind with `default` for the rest. A single sentence
# replaces only `default`. A list has several phrasings: the first is the usual one, and --vary draws from all.
# The examples hold no word such as ANSWER, because small models hand that word in.
what:
  number: the final answer as a single number
  math: the final answer as a mathematical expression
  choice: the letter of the correct option
  text: the final answer
  code: the complete code
  structured: the document
  prose: your reply
encodings:
  plain:
    default:
      - End your reply with a line that holds only {{ what }}.
      - On the last line of your reply, give {{ what }} and nothing else.
      - Finish with {{ what }}, alone on the last line.
    code:
      - End your reply with {{ what }} in one fenced code block.
      - Give {{ what }} last, in a single fenced code block.
      - Finish with one fenced code block that holds {{ what }}.
    structured:
      - Reply with {{ what }} alone.
      - Give {{ what }} and nothing else.
      - Your whole reply must be {{ what }}.
    prose: ''
  boxed:
    - 'End your reply with {{ what }}, in this form: \boxed{...}'
    - 'Put {{ what }} in \boxed{...} at the end.'
    - 'Finish by giving {{ what }} as \boxed{...}'
  json:
    default:
      - 'End your reply with a JSON object that holds {{ what }}, in this form: {"answer": "..."}'
      - 'Give {{ what }} last, as JSON: {"answer": "..."}'
      - 'Finish with the JSON object {"answer": "..."}, with {{ what }} as its value.'
    action:
      - >-
        End your reply with a JSON object that lists the calls to make, in this form:
        {"answer": [{"name": "...", "arguments": {...}}]}. If no function fits, the list is empty.
      - >-
        Give the calls to make last, as JSON: {"answer": [{"name": "...", "arguments": {...}}]}. Leave the list empty if
        no function fits.
  xml:
    default:
      - 'End your reply with {{ what }}, in this form: <answer>...</answer>'
      - 'Put {{ what }} in <answer>...</answer> at the end.'
      - 'Finish by giving {{ what }} between tags: <answer>...</answer>'
    action:
      - >-
        End your reply with a JSON list of the calls to make, in this form:
        <answer>[{"name": "...", "arguments": {...}}]</answer>. If no function fits, the list is empty.
      - >-
        Give the calls to make last, as a JSON list between tags: <answer>[{"name": "...", "arguments": {...}}]</answer>.
        Leave the list empty if no function fits.
  file:
    - Write {{ what }}, and nothing else, to the file {{ path }}.
    - Save {{ what }} in the file {{ path }}, with nothing else in it.
    - The file {{ path }} must end up holding {{ what }} and nothing more.
  tool_call: ''
# Stands above a task's functions, where they are not given as tools.
functions: 'These functions are available:'
# Added for Harbor's stock agents, which have one instruction and no final message.
harbor:
  reply: Write your reply to the file {{ path }}.
  image: See the image in the file {{ path }}.
  earlier_reply: (Your reply is in the file {{ path }}.)
  earlier_work: (You have worked on this.)
  tools: >-
    This task's tools are on the MCP server `task`. In a shell, `{{ path }}` lists them, and
    `{{ path }} NAME 'JSON'` calls one.
  opening: Call {{ path }} first.
  user: To say anything to the user, call {{ path }}.
  calls: The calls that you make are your answer, and none is carried out.
