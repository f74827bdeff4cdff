"""What runs in the containers of an exported Harbor task, and reads what they leave."""
