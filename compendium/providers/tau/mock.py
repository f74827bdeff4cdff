"""A list of tasks to do."""

from __future__ import annotations

from compendium.providers.tau.database import Database, Record
from compendium.providers.toolbox import tool


class Mock(Database):
    tables = ("tasks", "users")

    @tool
    def create_task(self, user_id: str, title: str, description: str | None = None) -> Record:
        """Add a pending task for a user."""
        user, id = self.record("users", user_id), f"task_{len(self.records('tasks')) + 1}"
        self.insert("tasks", id, {"task_id": id, "title": title, "description": description, "status": "pending"})
        user["tasks"].append(id)
        return self.record("tasks", id)

    @tool
    def get_users(self) -> list[Record]:
        """List the users."""
        return list(self.records("users").values())

    @tool
    def update_task_status(self, task_id: str, status: str) -> Record:
        """Set a task's status to pending or completed."""
        if status not in ("pending", "completed"):
            raise ValueError("The status must be pending or completed")
        (task := self.record("tasks", task_id))["status"] = status
        return task
