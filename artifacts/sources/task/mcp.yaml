- name: tidy-notes
  instructions: The gate has been painted. Delete the note about it, and add one that says "Oil the hinges".
  tools:
    - name: notes
      provider: mcp
      files: notes
      settings: {command: [python3, server.py], state_tool: dump}
  answer:
    - {name: delete_note, arguments: {text: Paint the gate}}
    - {name: add_note, arguments: {text: Oil the hinges}}
  verifier:
    kind: state
    settings:
      expected:
        notes: [Buy twine, Oil the hinges]
