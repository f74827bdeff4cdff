description: Whole tasks, written by hand in YAML or JSON
file_names: '^[^/]+\.(ya?ml|jsonl?)$'
columns: {}
task: row
