- name: mend-median
  instructions: median() in stats.py is wrong for a list of even length. Mend it.
  capabilities: [filesystem, shell, process]
  workspace:
    setup: echo 'Run python3 to try your change.' > NOTES
  files:
    stats.py: |
      def median(values):
          ordered = sorted(values)
          return ordered[len(ordered) // 2]
  answer:
    - name: edit_file
      arguments:
        path: stats.py
        old: return ordered[len(ordered) // 2]
        new: return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
  verifier:
    kind: command
    settings: {run: 'PYTHONPATH=. python3 /tests/check.py | grep -qx "2.5 5.0 "'}
  tests:
    check.py: |
      from stats import median
      print(float(median([4, 1, 3, 2])), float(median([9, 5, 1])), "")
