"""The project board, the customers and the site's visits."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from compendium.providers.toolbox import tool
from compendium.providers.workplace.tables import Refused, Row, Table, containing, one_of, paged, require

_ALLOWED = {
    "list_name": ("Backlog", "In Progress", "In Review", "Completed"),
    "board": ("Back end", "Front end", "Design"),
    "status": ("Qualified", "Won", "Lost", "Lead", "Proposal"),
    "product_interest": ("Software", "Hardware", "Services", "Consulting", "Training"),
}
_PLOTTED = (
    *("total_visits", "session_duration_seconds", "user_engaged"),
    *(f"visits_{source}" for source in ("direct", "referral", "search_engine", "social_media")),
)


def _checked(field: str, value: str) -> str:
    if field in _ALLOWED:
        one_of(field, value, _ALLOWED[field])
    return value.lower() if field.endswith("_email") else value


def _filtered(rows: list[Row], **patterns: str) -> list[Row]:
    tests = {name: containing(pattern) for name, pattern in patterns.items() if pattern}
    return [row for row in rows if all(fits(row[name]) for name, fits in tests.items())]


def _is_between(cell: str | None, low: str, high: str) -> bool:
    return not (low or high) or (cell is not None and low <= cell and (not high or cell <= high))


class Projects:
    tasks: Table

    def _task_cell(self, field: str, value: str) -> str:
        value = _checked(field, value)
        if field == "assigned_to_email" and all(value != (row[field] or "").lower() for row in self.tasks.rows):
            raise Refused("That address is not in the team.")
        return value

    @tool
    def project_management_get_task_information_by_id(self, task_id: str, field: str) -> Row:
        """Read one field of a task: task_name, assigned_to_email, list_name, due_date or board."""
        return self.tasks.field(task_id, field)

    @tool
    def project_management_search_tasks(
        self, task_name: str = "", assigned_to_email: str = "", list_name: str = "", due_date: str = "", board: str = ""
    ) -> list[Row]:
        """Find the tasks that fit all that is given. The address must be whole."""
        require(filter=task_name + assigned_to_email + list_name + due_date + board)
        if assigned_to_email and not ("@" in assigned_to_email and "." in assigned_to_email):
            raise Refused("That is not a whole address.")
        found = _filtered(self.tasks.rows, task_name=task_name, list_name=list_name, due_date=due_date, board=board)
        return [row for row in found if assigned_to_email.lower() in ("", (row["assigned_to_email"] or "").lower())]

    @tool
    def project_management_create_task(
        self, task_name: str, assigned_to_email: str, list_name: str, due_date: str, board: str
    ) -> str:
        """Add a task, and give its id. Lists: Backlog, In Progress, In Review, Completed.

        Boards: Back end, Front end, Design. The date is YYYY-MM-DD.
        """
        cells = dict(
            zip(self.tasks.columns[1:], (task_name, assigned_to_email, list_name, due_date, board), strict=True)
        )
        require(**cells)
        return self.tasks.add(**{field: self._task_cell(field, value) for field, value in cells.items()})

    @tool
    def project_management_delete_task(self, task_id: str) -> str:
        """Delete a task."""
        return self.tasks.delete(task_id)

    @tool
    def project_management_update_task(self, task_id: str, field: str, new_value: str) -> str:
        """Change one field of a task."""
        return self.tasks.update(task_id, field, self._task_cell(field, new_value))


class Customers:
    customers: Table

    @tool
    def customer_relationship_manager_search_customers(
        self,
        customer_name: str = "",
        customer_email: str = "",
        product_interest: str = "",
        status: str = "",
        assigned_to_email: str = "",
        last_contact_date_min: str = "",
        last_contact_date_max: str = "",
        follow_up_by_min: str = "",
        follow_up_by_max: str = "",
        page: int = 1,
        page_size: int = 5,
    ) -> object:
        """Find the customers that fit all that is given. Dates are YYYY-MM-DD."""
        texts = {"customer_name": customer_name, "customer_email": customer_email, "status": status}
        texts |= {"product_interest": product_interest, "assigned_to_email": assigned_to_email}
        contact, follow_up = (last_contact_date_min, last_contact_date_max), (follow_up_by_min, follow_up_by_max)
        require(filter="".join((*texts.values(), *contact, *follow_up)))
        found = [
            row
            for row in _filtered(self.customers.rows, **texts)
            if _is_between(row["last_contact_date"], *contact) and _is_between(row["follow_up_by"], *follow_up)
        ]
        return paged("customers", found, page, page_size)

    @tool
    def customer_relationship_manager_add_customer(
        self,
        customer_name: str,
        assigned_to_email: str,
        status: str,
        customer_email: str = "",
        customer_phone: str = "",
        last_contact_date: str = "",
        product_interest: str = "",
        notes: str = "",
        follow_up_by: str = "",
    ) -> str:
        """Add a customer, and give the id. Statuses: Qualified, Won, Lost, Lead, Proposal.

        Products: Software, Hardware, Services, Consulting, Training.
        """
        cells = {"customer_name": customer_name, "assigned_to_email": assigned_to_email.lower(), "status": status}
        require(**cells)
        more = {"customer_email": customer_email.lower(), "customer_phone": customer_phone}
        more |= {"last_contact_date": last_contact_date, "product_interest": product_interest}
        more |= {"follow_up_by": follow_up_by}
        return self.customers.add(**cells, **{name: cell or None for name, cell in more.items()}, notes=notes)

    @tool
    def customer_relationship_manager_update_customer(self, customer_id: str, field: str, new_value: str) -> str:
        """Change one field of a customer."""
        return self.customers.update(customer_id, field, _checked(field, new_value))

    @tool
    def customer_relationship_manager_delete_customer(self, customer_id: str) -> str:
        """Delete a customer."""
        return self.customers.delete(customer_id)


def _engaged(visit: Row) -> bool:
    return bool(visit["user_engaged"] == "True")


class Analytics:
    visits: Sequence[Row]
    plots: list[str]

    def _by_day(self, low: str, high: str, measure: Callable[[list[Row]], float]) -> dict[str, float]:
        days: dict[str, list[Row]] = {}
        for visit in self.visits:
            if visit["date_of_visit"] and _is_between(visit["date_of_visit"], low, high):
                days.setdefault(visit["date_of_visit"], []).append(visit)
        return {day: measure(days[day]) for day in sorted(days)}

    @tool
    def analytics_total_visits_count(self, time_min: str = "", time_max: str = "") -> object:
        """Count the visits of each day. Dates are YYYY-MM-DD, and inclusive."""
        return self._by_day(time_min, time_max, len)

    @tool
    def analytics_engaged_users_count(self, time_min: str = "", time_max: str = "") -> object:
        """Count the engaged visitors of each day."""
        return self._by_day(time_min, time_max, lambda visits: sum(map(_engaged, visits)))

    @tool
    def analytics_get_average_session_duration(self, time_min: str = "", time_max: str = "") -> object:
        """Give each day's mean session, in seconds."""
        return self._by_day(
            time_min, time_max, lambda visits: sum(float(v["session_duration_seconds"]) for v in visits) / len(visits)
        )

    @tool
    def analytics_traffic_source_count(
        self, time_min: str = "", time_max: str = "", traffic_source: str = ""
    ) -> object:
        """Count each day's visits from one source: direct, referral, search engine or social media."""
        return self._by_day(
            time_min, time_max, lambda visits: sum(traffic_source in ("", v["traffic_source"]) for v in visits)
        )

    @tool
    def analytics_get_visitor_information_by_id(self, visitor_id: str) -> object:
        """List one visitor's visits."""
        visits = [{**v, "user_engaged": _engaged(v)} for v in self.visits if v["visitor_id"] == visitor_id]
        return visits or "Visitor not found."

    @tool
    def analytics_create_plot(self, time_min: str, time_max: str, value_to_plot: str, plot_type: str) -> str:
        """Save a bar, line, scatter or histogram plot of total_visits, session_duration_seconds, user_engaged,

        visits_direct, visits_referral, visits_search_engine or visits_social_media. Dates are YYYY-MM-DD.
        """
        require(time_min=time_min, time_max=time_max)
        one_of("value", value_to_plot, _PLOTTED)
        one_of("type of plot", plot_type, ("bar", "line", "scatter", "histogram"))
        self.plots.append(f"plots/{time_min}_{time_max}_{value_to_plot}_{plot_type}.png")
        return self.plots[-1]
