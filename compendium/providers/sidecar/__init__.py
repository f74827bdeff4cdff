"""The container beside the agent's in an exported Harbor task.

It holds the task's tools and user, whose state the agent can reach only by calling them. After each step it keeps what
the agent left, where no later step can change it.
"""

PORT = 47613
TALK, OPENING = "talk_to_user", "read_opening"
USER_LEFT, USER_IS_SILENT, IS_OVER = "[The user has left.]", "[The user says nothing.]", "[The episode is over.]"
