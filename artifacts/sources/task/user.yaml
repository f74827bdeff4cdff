- name: picnic
  instructions: I am planning a picnic. How many sandwiches should I make?
  kind: number
  answer: 14
  user:
    brief: Seven people are coming, and each eats two sandwiches. Give each fact only when you are asked for it.
    script:
      - {when: [people, guests, coming], say: Seven people are coming.}
      - {when: [each, per person], say: Each of them eats two.}
      - {say: Thank you., ends: true}
