- name: change-setting
  instructions: Set the kiln's limit to 1180 in kiln.ini. Leave the rest as it is.
  capabilities: [filesystem]
  files:
    kiln.ini: |
      [kiln]
      limit = 1100
      ramp = 80
  answer:
    - {name: edit_file, arguments: {path: kiln.ini, old: '1100', new: '1180'}}
  verifier:
    kind: files
    settings:
      expected:
        kiln.ini: |
          [kiln]
          limit = 1180
          ramp = 80
- name: read-a-file
  instructions: How many hives does apiary.txt list?
  kind: number
  files:
    apiary.txt: |
      north hedge
      orchard
      pond
  answer: 3
