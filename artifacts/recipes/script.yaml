description: Programs with many right outputs, checked by a script
columns: {task: task, solution: solution, script: script}
kind: code
instructions: task
answer: solution
files:
  check.sh: script
verifier:
  kind: script
  settings: {path: "'check.sh'"}
