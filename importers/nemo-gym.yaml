description: NVIDIA's NeMo Gym, in the families that docs/reference/corpora.md lists
recognize: row.responses_create_params
file_names: '^(?!.*(rollouts|verdicts|state_cases)[^/]*$|.*\.csv$)'
columns:
  request: responses_create_params
options:
  family: null
builder: nemo-gym
task: built
