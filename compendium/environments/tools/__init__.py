"""What carries out an agent's tool calls."""
