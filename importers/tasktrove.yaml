description: TaskTrove's raw and clean releases, whose rows are Harbor tasks in archives
recognize: row.task_binary
columns:
  archive: task_binary
  solution: solution_binary
  source: source
optional: [solution, source]
builder: tasktrove
task: built
row_tags:
  family: source
