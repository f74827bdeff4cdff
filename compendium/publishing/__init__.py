"""What people read: tasks and reports."""
