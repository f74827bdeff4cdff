description: Facts as a document, which must fit the schema and gets more for the right values
columns: {task: task, format: format, schema: schema, value: value, document: document}
kind: structured
instructions: task
answer: document
verifier:
  kind: combined
  parts:
    - {name: shape, kind: schema, gate: true, weight: 1, settings: {schema: schema, format: format}}
    - {name: values, kind: structure, weight: 3, settings: {expected: value, format: format}}
