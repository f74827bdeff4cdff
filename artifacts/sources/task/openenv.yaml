- name: guess
  instructions: Find the secret number.
  tools:
    - name: game
      provider: openenv
      settings: {reset: {seed: 13}}
  answer:
    - {name: game_step, arguments: {number: 14}}
  verifier:
    kind: state
    settings: {reward_at: game.reward}
