description: Whole tasks, written by hand in YAML or JSON
recognize: row.instructions is defined and (row.tests is defined or row.kind is defined or row.verifier is defined) or row.steps[0].instructions
file_names: '^[^/]+\.(ya?ml|jsonl?)$'
columns: {}
task: row
