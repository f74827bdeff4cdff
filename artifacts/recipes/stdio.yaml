description: Programs that read input and print output
columns: {task: task, solution: solution, inputs: inputs, outputs: outputs}
kind: code
instructions: task
answer: solution
verifier:
  kind: stdio
  settings: {inputs: inputs, outputs: outputs, seconds: 2}
