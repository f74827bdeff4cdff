"""A guessing game as an OpenEnv server: `python guess.py PORT`, with `openenv` installed."""

import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app


class Guess(Action):
    """Guess a whole number."""

    number: int


class Hint(Observation):
    hint: str


class Game(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    secret, guesses = 1, 0

    def reset(self, seed: int | None = None, episode_id: str | None = None) -> Hint:
        self.secret, self.guesses = (seed or 0) % 20 + 1, 0
        return Hint(hint="It is from 1 to 20, and you have five guesses.")

    def step(self, action: Guess) -> Hint:
        self.guesses += 1
        found = action.number == self.secret
        hint = "Right." if found else "Higher." if action.number < self.secret else "Lower."
        return Hint(hint=hint, reward=float(found), done=found or self.guesses == 5)

    @property
    def state(self) -> State:
        return State(step_count=self.guesses)


uvicorn.run(create_fastapi_app(Game, Guess, Hint, max_concurrent_envs=4), port=int(sys.argv[1]), log_level="error")
