"""The container beside the agent's in an exported Harbor task.

It holds the task's tools and user, whose state the agent can reach only by calling them. After each step it keeps what
the agent left, where no later step can change it.
"""

PORT = 47613
TALK, OPENING = "talk_to_user", "read_opening"
