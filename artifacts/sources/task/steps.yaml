- name: pantry
  success: mean
  steps:
    - instructions: Sort the lines of pantry.txt, in place.
      files:
        pantry.txt: |
          rice
          flour
          oats
      answer: sort pantry.txt > sorted && mv sorted pantry.txt
      verifier: {kind: files, settings: {expected: {pantry.txt: "flour\noats\nrice"}}}
    - instructions: A delivery has come. Add the lines of delivery.txt to pantry.txt, and keep it sorted.
      files:
        delivery.txt: |
          barley
      answer: sort pantry.txt delivery.txt > sorted && mv sorted pantry.txt
      tests:
        test.sh: test "$(tr '\n' ' ' < pantry.txt)" = 'barley flour oats rice '
    - instructions: How many lines does pantry.txt have?
      fresh: true
      kind: number
      answer: 4
- name: follow-up
  success: all
  steps:
    - {instructions: 'A rope of 36 m is cut into 4 equal parts. How long is each?', kind: number, answer: 9}
    - {instructions: 'And how long are two of them together?', kind: number, answer: 18}
