"""Tests that need no model and no key: uv run pytest

What a real model replies changes from run to run. What your code sends it does not, so each test
scripts the replies, types some lines, and reads the requests.
"""

from agent_lessons.projects.template.conftest import FakeModel, chat


# For 02 03 04 05 06 08 09 10 12 13 15 18 20 23 25 26 27 28 29 31
def test_a_line_is_sent_as_typed_and_an_error_is_no_reply(model: FakeModel) -> None:
    assert chat("Is $$5 in {user_id}?") == 1
    assert model.sent()[-1].startswith("Is $$5 in {user_id}?")


# For 02 09
def test_no_earlier_turn_is_sent(model: FakeModel) -> None:
    model.replies += ["Hello, Ada.", "I do not know."]
    assert chat("I am Ada.", "Who am I?") == 0
    assert "Ada" not in str(model.sent())


# For 03 04
def test_the_conversation_is_sent_again(model: FakeModel) -> None:
    model.replies += ["Hello, Ada.", "Ada."]
    chat("I am Ada.", "Who am I?")
    assert model.sent()[-3:] == ["I am Ada.", "Hello, Ada.", "Who am I?"]


# For 05
def test_an_action_comes_back_as_an_observation(model: FakeModel) -> None:
    model.replies += ["Action: calculate: 3 * 27", "Answer: 81 euros."]
    chat("What do 3 tickets cost?")
    assert model.sent()[-1] == "Observation: 81"


# For 06 08
def test_a_tools_result_is_sent_back(model: FakeModel) -> None:
    model.replies += [("lookup", {"city": "Porto"}), "27 euros."]
    chat("How much is a ticket to Porto?")
    assert "costs 27 euros" in model.sent()[-1]


# For 07
def test_the_schema_is_sent_and_a_reply_must_fit_it(model: FakeModel) -> None:
    model.replies += ['{"kind": "other", "booking": null}', '{"kind": "banana"}']
    assert (chat("Good morning!"), chat("Good evening!")) == (0, 1)
    assert model.requests[0]["response_format"]["json_schema"]["name"] == "Reading"


# For 10 12 13 18 25 26 27 28 29 31
def test_a_session_outlives_the_program_and_is_one_users(model: FakeModel) -> None:
    model.replies += ["Hello, Ada.", "Ada.", "I do not know."]
    chat("I am Ada.", flags="--user ada --session trip")
    chat("Who am I?", flags="--user ada --continue")
    assert model.sent()[1:] == ["I am Ada.", "Hello, Ada.", "Who am I?"]
    chat("Who am I?", flags="--user bob --session trip")
    assert model.sent()[1:] == ["Who am I?"]


# For 11
def test_a_fact_is_in_the_next_sessions_system_prompt(model: FakeModel) -> None:
    fact = '{"who": "I", "topic": "home", "value": "Braga", "status": "true"}'
    model.replies += ["Noted.", f'{{"kind": "statement", "facts": [{fact}]}}']
    chat("I live in Braga.", "/new", "Where do I live?")
    assert "home: Braga" in model.sent()[0]
    assert model.sent()[1:] == ["Where do I live?"]


# For 12
def test_a_booking_needs_a_yes(model: FakeModel) -> None:
    model.replies += [("book_ticket", {"city": "Porto"}), "Very well."]
    chat("Book Porto.", "n")
    assert "did not allow" in model.sent()[-1]


# For 12
def test_a_booking_is_not_forgotten_when_its_reply_fails(model: FakeModel) -> None:
    model.replies += [("book_ticket", {"city": "Porto"})]
    chat("Book Porto.", "y", "Did that work?")
    assert "1 to Porto" in model.sent()[0]


# For 12 18 28 29 31
def test_a_tool_loop_is_stopped(model: FakeModel) -> None:
    model.replies += [("made_up_tool", {})] * 20
    assert (chat("Hello."), len(model.requests)) == (1, 6)


# For 13
def test_the_servers_tool_is_offered_and_run(model: FakeModel) -> None:
    model.replies += [("departures", {"city": "Porto"}), "Soon."]
    chat("When do trains leave for Porto?")
    assert "first train 08:39" in model.sent()[-1]


# For 14
def test_a_member_is_sent_its_task_and_not_the_users_line(model: FakeModel) -> None:
    model.replies += [("delegate_task_to_member", {"member_id": "food", "task": "Name a dish."})]
    chat("I am hungry.")
    assert "expert on food" in model.sent()[0]
    assert "Name a dish." in model.sent()[-1]


# For 15
def test_an_old_turn_is_sent_only_as_a_summary(model: FakeModel) -> None:
    model.replies += ["One.", "Two.", "Three.", "The seat is 47."]
    chat("My seat is 47.", "b", "c", "d")
    assert "The seat is 47." in model.sent()[0]
    assert model.sent()[1:] == ["b", "Two.", "c", "Three.", "d"]


# For 16
def test_the_judge_is_sent_both_answers_and_can_say_no(model: FakeModel) -> None:
    from collections.abc import Callable
    from unittest.mock import patch

    def judge_one_reply(**experiment: dict[str, Callable[..., bool]]) -> None:
        judge = experiment["evaluators"]["judge"]
        raise SystemExit(judge({"reply": "23 euros"}, {"answer": "27"}))

    model.replies += ["No."]
    with patch("phoenix.client.Client") as phoenix:
        phoenix().experiments.run_experiment = judge_one_reply
        assert chat() is False
    assert model.sent()[-1] == "Reply: 23 euros\nExpected answer: 27"


# For 17
def test_the_passage_with_the_questions_words_is_sent_beside_it(model: FakeModel) -> None:
    chat("Does a dog need a muzzle?")
    passages, _, question = model.sent()[-1].rpartition("</passage>\n\n")
    assert ("muzzle" in passages, question) == (True, "Does a dog need a muzzle?")


# For 18
def test_a_card_is_masked_and_a_review_cannot_book_by_itself(model: FakeModel) -> None:
    model.replies += [("read_reviews", {"hotel": "Mar"}), ("book_ticket", {"city": "Faro"})]
    chat("My card is 4111 1111 1111 1111. Is Hotel Mar good?", "n")
    assert "4111" not in str(model.requests)
    assert "did not allow" in model.sent()[-1]


# For 19
def test_code_chooses_the_expert(model: FakeModel) -> None:
    model.replies += ["Food tip: cod."]
    assert (chat("What should I eat?"), len(model.requests)) == (0, 1)
    assert "expert on food" in model.sent()[0]


# For 20
def test_a_new_process_is_told_what_is_done_and_what_is_left(model: FakeModel) -> None:
    model.replies += [("write_plan", {"cities": ["Porto", "Faro"]})]
    model.replies += [("book_ticket", {"city": "Porto"})]
    chat("Book Porto and Faro.")
    chat(flags="--continue")
    assert '{"Porto": "done", "Faro": "to do"}' in model.sent()[0]


# For 21
def test_a_failure_is_sent_back_and_a_hidden_test_is_not(model: FakeModel) -> None:
    model.replies += ["def double(n): return n", "def double(n): return n * 2"]
    assert chat("Write double(n). double(2) == 4; double(5) == 10") == 0
    assert "double(2) gave 2" in model.sent()[-1]
    assert "double(5)" not in str(model.requests)


# For 22
def test_two_users_with_one_session_name_stay_apart(model: FakeModel) -> None:
    import os
    from pathlib import Path
    from unittest.mock import patch

    from fastapi.testclient import TestClient

    with patch("uvicorn.run") as serve:
        chat(flags="--port 0")
    key = Path(os.environ["FILES_FOLDER"], "server.key").read_text()
    client = TestClient(serve.call_args.args[0], headers={"Authorization": f"Bearer {key}"})
    model.replies += ["Hello, Ada.", "Hello, Bob.", "Ada."]
    for user, line in [("ada", "I am Ada."), ("bob", "I am Bob."), ("ada", "Who am I?")]:
        form = {"user_id": user, "session_id": "trip", "message": line}
        client.post("/agents/assistant/runs", data=form).raise_for_status()
    assert model.sent()[1:] == ["I am Ada.", "Hello, Ada.", "Who am I?"]


# For 23
def test_each_request_begins_with_the_one_before(model: FakeModel) -> None:
    model.replies += ["5 euros.", "The same."]
    chat("A bicycle?", "And a dog?")
    assert model.sent(1)[:2] == model.sent(0)


# For 24
def test_the_two_requests_differ_only_in_their_effort(model: FakeModel) -> None:
    model.replies += ["12:15", "12:25"]
    chat("When does it arrive?")
    assert [request["reasoning_effort"] for request in model.requests] == ["none", "low"]
    assert model.sent(0) == model.sent(1)


# For 25
def test_a_skill_is_sent_only_when_it_is_asked_for(model: FakeModel) -> None:
    model.replies += [("load_skill", {"name": "lost-property"})]
    chat("I left my umbrella on the train.")
    assert "lost-property" in model.sent()[0]
    assert model.sent()[-1] not in model.sent()[0]
    assert "no such skill" not in model.sent()[-1]


# For 26
def test_an_edit_needs_a_yes(model: FakeModel) -> None:
    edit = ("replace", {"path": "refunds.py", "old": "4", "new": "5"})
    model.replies += [edit, edit]
    chat("Change the fee to 5.", "n", "y")
    assert "did not allow" in model.sent(1)[-1]
    assert model.sent(2)[-1] == "Edited refunds.py."


# For 27
def test_the_parent_is_sent_the_readers_answer_and_not_the_file(model: FakeModel) -> None:
    model.replies += [("ask_reader", {"question": "What is the fee?"})]
    model.replies += [("read_file", {"path": "refunds.py"}), "4 euros."]
    chat("What is the refund fee?")
    assert model.sent()[-1] == "4 euros."
    assert model.sent(2)[-1] not in model.sent()


# For 28 31
def test_the_apis_404_reaches_the_model_in_words_that_it_can_act_on(model: FakeModel) -> None:
    model.replies += [("find_trains", {"city": "Oporto"}), ("find_trains", {"city": "Porto"})]
    chat("Find me a train to Oporto.")
    assert "Try one of: Braga, Coimbra, Faro, Porto" in model.sent(1)[-1]
    assert "P1 leaves at 06:39" in model.sent(2)[-1]


# For 28 31
def test_the_same_order_again_is_the_same_booking(model: FakeModel) -> None:
    model.replies += [("book_seats", {"train_id": "P1"})] * 2
    chat("Book P1.", "y", "y")
    assert model.sent(1)[-1] == model.sent(2)[-1] == "Booking number 1 is confirmed: 1 on P1."


# For 29
def test_an_old_result_is_cleared_and_its_call_stays(model: FakeModel) -> None:
    answer = "The first train leaves soon, from the platform that the timetable shows for it."
    for city in ("Porto", "Faro", "Braga"):
        model.replies += [("timetable", {"city": city}), answer]
    chat("Porto?", "Faro?", "Braga?", "Thanks.")
    results = [text for text in model.sent() if "cleared" in text or "Leaves at" in text]
    assert ["cleared" in text for text in results] == [True, True, False]


# For 30
def test_only_three_passages_are_sent(model: FakeModel) -> None:
    chat("How much is a locker?")
    assert model.sent()[-1].count("<passage>") == 3
    assert model.sent()[-1].endswith("How much is a locker?")


# For 31
def test_a_citation_of_what_was_never_sent_is_flagged(model: FakeModel) -> None:
    from contextlib import redirect_stdout
    import io

    model.replies += [("search_docs", {"query": "lockers"}), "It is so [doc1], and so [doc9]."]
    with redirect_stdout(io.StringIO()) as shown:
        chat("How much is a locker?")
    assert "[doc1]" in model.sent()[-1]
    assert "[doc1] NOT A SOURCE" not in shown.getvalue()
    assert "[doc9] NOT A SOURCE" in shown.getvalue()
