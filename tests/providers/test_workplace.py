import json

import pytest

from compendium.providers.workplace import SEED_FILES, Workplace
from tests.support.examples import SOURCES

FILES = {name: (SOURCES / "workplace" / "data" / name).read_bytes() for name in SEED_FILES}
CRM, BOARD = "customer_relationship_manager_", "project_management_"
TASK = {
    "task_name": "Sweep",
    "assigned_to_email": "Office@mill.example",
    "list_name": "Backlog",
    "due_date": "2023-12-09",
    "board": "Design",
}


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("company_directory_find_email_address", {"name": "STO"}, '["stores@mill.example"]'),
        (
            "email_get_email_information_by_id",
            {"email_id": "00000001", "field": "subject"},
            '{"subject":"Flour count"}',
        ),
        ("email_get_email_information_by_id", {"email_id": "1", "field": "subject"}, "Email not found."),
        ("email_search_emails", {"page_size": "1"}, '"Holiday rota"'),
        ("email_search_emails", {"query": "SACKS stores", "date_max": "2023-11-28"}, '"total_emails":1'),
        ("email_search_emails", {"page": 9, "page_size": 1}, '"page":2'),
        ("email_send_email", {"recipient": "nobody", "subject": "a", "body": "b"}, "not a valid address"),
        ("calendar_search_events", {"query": "^stock", "time_min": "2023-12-04"}, '"total_events":1'),
        ("calendar_search_events", {"time_max": "2023-12-04"}, "No events found."),
        ("calendar_update_event", {"event_id": "00000001", "field": "duration", "new_value": "0"}, "above 0"),
        ("calendar_update_event", {"event_id": "00000001", "field": "event_id", "new_value": "2"}, "not a valid field"),
        (BOARD + "search_tasks", {"assigned_to_email": "OFFICE@mill.example", "board": "des"}, "Redraw"),
        (BOARD + "search_tasks", {}, "No filter"),
        (BOARD + "create_task", TASK | {"assigned_to_email": "stores@mill.example"}, "not in the team"),
        (BOARD + "create_task", TASK | {"board": "design"}, "not a valid board"),
        (CRM + "search_customers", {"last_contact_date_max": "2023-11-20"}, "No customers found."),
        (CRM + "search_customers", {"status": "lead|won"}, '"customer_phone":null'),
        ("analytics_total_visits_count", {}, '{"2023-11-28":2}'),
        ("analytics_engaged_users_count", {"time_min": "2023-11-28"}, '{"2023-11-28":1}'),
        ("analytics_get_average_session_duration", {}, '{"2023-11-28":12.0}'),
        ("analytics_traffic_source_count", {"traffic_source": "social media"}, '{"2023-11-28":0}'),
        ("analytics_get_visitor_information_by_id", {"visitor_id": "0001"}, '"user_engaged":true'),
    ],
)
def test_reads_and_refusals_change_nothing(name, arguments, shown):
    office = Workplace({}, FILES)
    assert shown in office.call(name, arguments) and office.state() == {}


def test_the_state_is_what_differs_from_the_seed():
    office = Workplace({}, FILES)
    assert json.loads(office.call(BOARD + "create_task", TASK)) == {"output": "00000002"}
    office.call(BOARD + "update_task", {"task_id": "00000001", "field": "list_name", "new_value": "Completed"})
    office.call("email_forward_email", {"email_id": "00000001", "recipient": "office@mill.example"})
    office.call("email_delete_email", {"email_id": "00000002"})
    state = office.state()
    assert (
        state["tasks"]["changed"] == {"00000001": {"list_name": "Completed"}}
        and state["tasks"]["added"][0]["task_name"] == "sweep"
    )
    assert (
        state["emails"]["changed"] == {"00000002": None} and state["emails"]["added"][0]["subject"] == "fw: flour count"
    )
    assert Workplace({}, FILES).state() == {}


@pytest.mark.parametrize("pattern", ["(.*)*x", ".*.*.*.*.*x", "("])
def test_a_pattern_that_could_stall_the_run_is_the_agent_s_mistake(pattern):
    with pytest.raises(ValueError, match="pattern"):
        Workplace({}, FILES).call("calendar_search_events", {"query": pattern})
