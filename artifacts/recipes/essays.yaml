description: Replies that a judge holds to a rubric, once they are short enough
columns: {task: task, criteria: criteria, sample: sample}
kind: prose
instructions: task
answer: sample
verifier:
  kind: combined
  parts:
    - name: short
      kind: constraints
      gate: true
      settings:
        constraints: [{id: 'length_constraints:number_words', relation: less than, num_words: 40}]
    - {name: content, kind: rubric, settings: {criteria: criteria}}
