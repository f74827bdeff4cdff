- name: busiest-port
  instructions: >-
    crossings.csv lists a day's ferry crossings. Make ports.txt, with one line for each port: its name, a space and
    the total of its cars. Put the busiest port first. Then delete draft.txt.
  files:
    crossings.csv: |
      port,cars
      Arran,40
      Bute,25
      Arran,12
      Mull,61
      Bute,9
    draft.txt: Not needed any more.
  answer: |
    awk -F, 'NR > 1 { cars[$1] += $2 } END { for (port in cars) print port, cars[port] }' crossings.csv | sort -k2 -nr > ports.txt
    rm draft.txt
  tests:
    expected.txt: |
      Mull 61
      Arran 52
      Bute 34
    test.sh: diff /tests/expected.txt ports.txt && test ! -e draft.txt
  tags: [subject:shell]
