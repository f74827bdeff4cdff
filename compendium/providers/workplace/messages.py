"""The directory, email and the calendar."""

from __future__ import annotations

from datetime import datetime

from compendium.providers.toolbox import tool
from compendium.providers.workplace.tables import Refused, Row, Table, containing, moment, one_of, paged, require

_NOW = "2023-11-30 23:59:00"


def _check_event(field: str, value: str) -> None:
    try:
        if field == "event_start":
            moment(value)
        if field == "duration" and int(value) <= 0:
            raise ValueError
    except ValueError:
        raise Refused("A start is YYYY-MM-DD HH:MM:SS, and a duration a whole number of minutes above 0.") from None


class Email:
    addresses: list[str]
    emails: Table

    @tool
    def company_directory_find_email_address(self, name: str = "") -> list[str]:
        """List the company's addresses that contain a name."""
        require(name=name)
        fits = containing(name)
        return [address for address in self.addresses if fits(address)]

    @tool
    def email_get_email_information_by_id(self, email_id: str, field: str) -> Row:
        """Read one field of an email: inbox/outbox, sender/recipient, subject, sent_datetime or body."""
        return self.emails.field(email_id, field)

    @tool
    def email_search_emails(
        self, query: str = "", date_min: str = "", date_max: str = "", page: int = 1, page_size: int = 5
    ) -> object:
        """Find the emails that hold every word of the query, newest first. Dates are YYYY-MM-DD, and inclusive."""
        words = query.lower().split()
        first, last = (moment(bound).date().isoformat() if bound else "" for bound in (date_min, date_max))
        found = [
            row
            for row in self.emails.rows
            for text in [f"{row['subject'] or ''} {row['body'] or ''} {row['sender/recipient'] or ''}".lower()]
            if all(word in text for word in words) and first <= (row["sent_datetime"] or "")[:10] <= (last or "9")
        ]
        return paged("emails", sorted(found, key=lambda row: row["sent_datetime"] or "", reverse=True), page, page_size)

    @tool
    def email_send_email(self, recipient: str, subject: str, body: str) -> str:
        """Send an email."""
        require(recipient=recipient, subject=subject, body=body)
        if "@" not in recipient or "." not in recipient:
            raise Refused("That is not a valid address.")
        where = {"inbox/outbox": "outbox", "sender/recipient": recipient.lower()}
        self.emails.add(**where, subject=subject, sent_datetime=_NOW, body=body)
        return "Email sent successfully."

    @tool
    def email_delete_email(self, email_id: str) -> str:
        """Delete an email."""
        return self.emails.delete(email_id)

    @tool
    def email_forward_email(self, email_id: str, recipient: str) -> str:
        """Forward an email."""
        email = self.emails.get(email_id)
        self.email_send_email(recipient, f"FW: {email['subject']}", email["body"])
        return "Email forwarded successfully."

    @tool
    def email_reply_email(self, email_id: str, body: str) -> str:
        """Reply to an email."""
        email = self.emails.get(email_id)
        self.email_send_email(email["sender/recipient"], f"RE: {email['subject']}", body)
        return "Email replied successfully."


class Calendar:
    events: Table

    @tool
    def calendar_get_event_information_by_id(self, event_id: str, field: str) -> Row:
        """Read one field of an event: event_name, participant_email, event_start or duration."""
        return self.events.field(event_id, field)

    @tool
    def calendar_search_events(
        self, query: str = "", time_min: str = "", time_max: str = "", page: int = 1, page_size: int = 5
    ) -> object:
        """Find events by name or participant, latest first. The bounds apply to the start: YYYY-MM-DD HH:MM:SS."""
        fits = containing(query)
        first, last = moment(time_min) if time_min else datetime.min, moment(time_max) if time_max else datetime.max
        found = [
            row
            for row in self.events.rows
            if (fits(row["event_name"]) or fits(row["participant_email"]))
            and first <= moment(row["event_start"] or "") <= last
        ]
        return paged("events", sorted(found, key=lambda row: moment(row["event_start"]), reverse=True), page, page_size)

    @tool
    def calendar_create_event(self, event_name: str, participant_email: str, event_start: str, duration: str) -> str:
        """Add an event, and give its id. The start is YYYY-MM-DD HH:MM:SS, and the duration is in minutes."""
        cells = {"event_name": event_name, "participant_email": participant_email.lower()}
        cells |= {"event_start": event_start, "duration": duration}
        require(**cells)
        for field, value in cells.items():
            _check_event(field, value)
        return self.events.add(**cells)

    @tool
    def calendar_delete_event(self, event_id: str) -> str:
        """Delete an event."""
        return self.events.delete(event_id)

    @tool
    def calendar_update_event(self, event_id: str, field: str, new_value: str) -> str:
        """Change one field of an event."""
        one_of("field", field, self.events.columns[1:])
        _check_event(field, new_value)
        return self.events.update(event_id, field, new_value.lower() if field == "participant_email" else new_value)
