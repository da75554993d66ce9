import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from email.utils import formatdate

import pytest

from chatpurge.core.copies import Attempt
from chatpurge.core.kinds import KINDS
from tests.provider_mock import Answer

DELETED, NOT_FOUND = Attempt("deleted"), Attempt("not_found")
DELETABLE = [
    (name, kind)
    for name, kinds in KINDS.items()
    for kind, one in kinds.items()
    if one.deletable and one.collection
]


@pytest.mark.parametrize(("provider", "kind"), DELETABLE)
def test_a_copy_goes_and_its_neighbour_stays_and_a_repeat_is_not_found(rig, provider, kind):
    mock = rig.start(provider)
    mock.add(kind, "c1")
    mock.add(kind, "c10")
    assert rig.delete(kind, "c1") == DELETED
    assert mock.stored() == {"c10"}
    assert rig.delete(kind, "c1", age=timedelta(days=28)) == NOT_FOUND


def test_a_conversations_items_go_first_over_many_pages(rig):
    mock = rig.start()
    mock.add("conversation", items=2)
    others = mock.stored()
    assert rig.delete("conversation", mock.add("conversation", items=205)) == DELETED
    assert mock.stored() == others


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        ("DELETE", 403),
        ("DELETE", Answer(200, {})),
        ("GET", 401),
        ("GET", Answer(200, b"<html>")),
        ("GET", Answer(404, b"<html>")),
    ],
)
def test_a_conversation_stays_while_its_items_may(rig, method, fault):
    mock = rig.start()
    conversation = mock.add("conversation", items=2)
    before = mock.stored()
    mock.fail(fault, method=method, path="/items", times=None)
    assert rig.delete("conversation", conversation).outcome == "pending"
    assert mock.stored() == before


@pytest.mark.parametrize(
    ("provider", "kind", "settings"),
    [
        ("openai", "response", {}),
        ("bedrock", "response", {"endpoint": "mantle"}),
        ("gemini", "interaction", {}),
        ("gemini", "batch", {}),
    ],
)
def test_what_still_runs_is_cancelled_first(rig, provider, kind, settings):
    mock = rig.start(provider, **settings)
    assert rig.delete(kind, mock.add(kind, running=True)) == DELETED
    assert mock.stored() == set()


def test_an_old_response_is_read_and_deleted_with_no_cancel(rig):
    mock = rig.start()
    assert rig.delete("response", mock.add("response", "r"), age=timedelta(days=28)) == DELETED
    assert mock.calls() == ["GET /v1/responses/r", "DELETE /v1/responses/r"]


def test_an_anthropic_batch_is_pending_until_it_has_stopped(rig):
    mock = rig.start("anthropic")
    batch = mock.add("batch", running=True)
    assert rig.delete("batch", batch) == Attempt("pending", "StillRunning")
    mock.finish(batch)
    assert rig.delete("batch", batch) == DELETED


@pytest.mark.parametrize(("provider", "kind"), [("anthropic", "session"), ("openai", "agent_session")])
def test_an_agents_session_is_pending_while_it_works(rig, provider, kind):
    mock = rig.start(provider)
    session = mock.add(kind, running=True)
    assert rig.delete(kind, session) == Attempt("pending", "StillRunning")
    mock.finish(session)
    assert rig.delete(kind, session) == DELETED


@pytest.mark.parametrize("kind", ["cache", "file_search_store"])
@pytest.mark.parametrize(
    "error",
    [
        {"message": "Your project has been denied access."},
        {"message": "The project does not exist.", "details": [{"reason": "CONSUMER_INVALID"}]},
    ],
)
def test_a_403_that_is_not_about_the_copy_leaves_it_pending(rig, kind, error):
    mock = rig.start("gemini")
    mock.fail(Answer(403, {"error": {"status": "PERMISSION_DENIED", **error}}), times=None)
    assert rig.delete(kind, mock.add(kind), age=timedelta(days=28)) == Attempt("pending", "Http403")


def test_an_openai_batch_is_cancelled_and_ends_undeletable(rig):
    mock = rig.start()
    batch = mock.add("batch", running=True)
    mock.fail(401)
    assert rig.delete("batch", batch) == Attempt("pending", "Http401")
    assert rig.delete("batch", batch) == Attempt("undeletable", "NoDeleteRoute")
    assert not mock.objects[batch].running


def test_vertex_is_only_reported_and_what_is_not_configured_stays_pending(rig):
    rig.connect(main={"provider": "vertex"})
    assert rig.delete("interaction", "i") == Attempt("undeletable", "NoDeleteRoute")
    assert rig.delete("container", "i") == Attempt("pending", "UnknownKind")
    assert rig.delete("response", "r", connection="removed") == Attempt("pending", "UnknownConnection")


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (401, "Http401"),
        (403, "Http403"),
        (405, "Http405"),
        (429, "Http429"),
        (500, "Http500"),
        ("drop", "Unreachable"),
        ("cut", "Unreachable"),
        (Answer(200, {"deleted": False}), "NotConfirmed"),
        (Answer(200, b"<html>Sign in</html>"), "NotConfirmed"),
        (Answer(202, {}), "NotConfirmed"),
        (Answer(404, b"<html>nginx</html>"), "UnknownRoute"),
        (Answer(404, {"detail": "Not Found"}), "UnknownRoute"),
        (Answer(404, {"message": "Not Found"}), "UnknownRoute"),
        (Answer(404, {"error": {"code": "unknown_url"}}), "UnknownRoute"),
        (Answer(404, {"error": {"code": "404", "message": "Resource not found"}}), "UnknownRoute"),
        (Answer(404, {}, {"x-amzn-ErrorType": "UnknownOperationException"}), "UnknownRoute"),
    ],
)
def test_only_the_providers_word_makes_a_copy_gone(rig, fault, code):
    mock = rig.start()
    mock.fail(fault, times=None)
    assert rig.delete("file", mock.add("file")) == Attempt("pending", code)


@pytest.mark.parametrize(("provider", "kind"), DELETABLE)
def test_a_wrong_base_url_is_never_gone(rig, provider, kind):
    mock = rig.mock(provider)
    rig.connect(main=mock.connection(base_url=f"{mock.origin}/wrong"))
    assert rig.delete(kind, mock.add(kind), age=timedelta(days=99)) == Attempt("pending", "UnknownRoute")


def test_an_aws_style_404_is_not_found(rig):
    rig.start("bedrock").fail(Answer(404, {}, {"x-amzn-ErrorType": "ResourceNotFoundException"}))
    assert rig.delete("response", "r") == NOT_FOUND


def test_a_redirect_is_not_followed(rig):
    mock, elsewhere = rig.start(), rig.mock()
    mock.fail(Answer(307, b"", {"Location": f"{elsewhere.base_url}/files/f"}))
    assert rig.delete("file", "f") == Attempt("pending", "Http307")
    assert elsewhere.requests == []


def test_geminis_403_means_missing_only_once_the_file_has_expired(rig):
    rig.start("gemini")
    assert rig.delete("file", "f", age=timedelta(hours=47)) == Attempt("pending", "Http403")
    assert rig.delete("file", "f", age=timedelta(hours=49)) == NOT_FOUND


def test_a_web_page_does_not_pass_for_geminis_empty_answer(rig):
    rig.start("gemini").fail(Answer(200, b"<html>"))
    assert rig.delete("file", "f") == Attempt("pending", "NotConfirmed")


@pytest.mark.parametrize("remote_id", ["a/b", "a?b", "a#b", "a b", "a%2Fb", "a\r\nb", "応答", "..."])
@pytest.mark.parametrize("provider", ["openai", "bedrock"])
def test_an_id_reaches_only_its_own_copy(rig, provider, remote_id):
    mock = rig.start(provider)
    mock.add("response", "a")
    assert rig.delete("response", mock.add("response", remote_id)) == DELETED
    assert mock.stored() == {"a"}


@pytest.mark.parametrize("remote_id", ["", ".", "..", "../files/f", "a\\..\\b"])
def test_an_id_that_would_climb_the_path_is_never_sent(rig, remote_id):
    mock = rig.start()
    assert rig.delete("response", remote_id) == Attempt("undeletable", "UnusableId")
    assert mock.requests == []


def test_a_blip_is_retried_within_the_call(rig):
    mock = rig.start()
    mock.fail(Answer(429, headers={"retry-after-ms": "20"}), 500)
    assert rig.delete("file", mock.add("file")) == DELETED
    assert mock.stored() == set()


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        (lambda: {"Retry-After": "600"}, None, 600),
        (lambda: {"Retry-After": "1", "retry-after-ms": "600000"}, None, 600),
        (lambda: {"Retry-After": formatdate(time.time() + 600, usegmt=True)}, None, 600),
        (dict, {"error": {"details": [{"retryDelay": "600s"}]}}, 600),
        (lambda: {"Retry-After": "inf"}, None, 86400),
    ],
)
def test_retry_after_holds_back_the_whole_connection_and_no_other(rig, headers, body, seconds):
    mock, other = rig.mock(), rig.mock()
    rig.connect(main=mock.connection(), other=other.connection())
    mock.fail(Answer(429, body, headers()))
    for _ in range(2):
        attempt = rig.delete("file", mock.add("file"))
        assert attempt == Attempt("pending", "Http429", pytest.approx(seconds, abs=60))
    assert len(mock.requests) == 1
    assert rig.delete("file", other.add("file"), connection="other") == DELETED


@pytest.mark.parametrize("value", ["soon", "nan", "-5", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_a_senseless_retry_after_is_no_wait(rig, value):
    mock = rig.start()
    mock.fail(Answer(503, headers={"Retry-After": value}))
    assert rig.delete("file", mock.add("file")) == DELETED


def test_nothing_is_sent_after_the_deadline(rig):
    mock = rig.start()
    assert rig.delete("file", "f", deadline=time.monotonic() - 1).error == "OutOfTime"
    assert mock.requests == []


def test_an_outage_costs_a_batch_two_timeouts_and_the_next_batch_gets_through(rig, monkeypatch):
    mock = rig.start()
    monkeypatch.setattr("chatpurge.connectors.channel.TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr("chatpurge.connectors.breaker.WASTE_LIMIT_SECONDS", 0.45)
    monkeypatch.setattr("chatpurge.connectors.breaker.OPEN_SECONDS", 0)
    files = [mock.add("file") for _ in range(50)]
    mock.fail("timeout", times=None)
    deadline = time.monotonic() + 60
    assert {rig.delete("file", file, deadline=deadline) for file in files} == {Attempt("pending", "Timeout")}
    assert len(mock.requests) == 2
    mock.heal()
    monkeypatch.setattr("chatpurge.connectors.channel.TIMEOUT_SECONDS", 4)
    assert {rig.delete("file", file, deadline=deadline + 1) for file in files} == {DELETED}


def test_copies_that_always_fail_do_not_starve_the_rest(rig):
    mock = rig.start()
    stuck = {mock.add("file", f"stuck-{n}") for n in range(100)}
    mock.fail(500, path="stuck", times=None)
    deadline = time.monotonic() + 60
    for file in [*stuck, mock.add("file")]:
        rig.delete("file", file, deadline=deadline)
    assert mock.stored() == stuck


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_a_key_is_cached_until_it_is_refused(rig, provider):
    mock = rig.start(provider)
    assert [rig.delete("file", mock.add("file")) for _ in range(3)] == [DELETED] * 3
    assert len(rig.aws.requests) == 1
    mock.key = "rotated"
    assert rig.delete("file", mock.add("file", "f")).outcome == "pending"
    rig.aws.secrets["provider-key"] = "rotated\n"
    assert rig.delete("file", "f") == DELETED


@pytest.mark.parametrize(
    ("secrets", "code"),
    [
        ({}, "Secret:ResourceNotFoundException"),
        ({"provider-key": '{"key":"test-key"}'}, "Secret:NotAPlainKey"),
        ({"provider-key": "two\nlines"}, "Secret:NotAPlainKey"),
    ],
)
def test_a_missing_or_malformed_secret_is_pending(rig, secrets, code):
    rig.start()
    rig.aws.secrets = secrets
    assert rig.delete("file", "f") == Attempt("pending", code)


def test_threads_share_one_deleter(rig):
    mock = rig.start()
    responses = [mock.add("response") for _ in range(100)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda name: rig.delete("response", name), responses[1:])) == {DELETED}
    assert mock.stored() == {responses[0]}


IDS = {"account_id": "acme", "kind": "chat", "id": "c1", "chat_id": "c1", "folder_id": None}


@pytest.mark.parametrize(
    ("answer", "attempt"),
    [
        ({"outcome": "deleted"}, DELETED),
        ({"outcome": "not_found"}, NOT_FOUND),
        ({"outcome": "undeletable", "error": "some content"}, Attempt("undeletable")),
        ({"outcome": "pending", "retry_after_seconds": 30}, Attempt("pending", "StillRunning", 30)),
        ({"outcome": "pending", "retry_after_seconds": "soon"}, Attempt("pending", "StillRunning")),
        ({"outcome": ["deleted"]}, Attempt("pending", "Lambda:BadAnswer")),
        (b"null", Attempt("pending", "Lambda:BadAnswer")),
        (None, Attempt("pending", "Lambda:ResourceNotFoundException")),
        (
            Answer(200, {"outcome": "deleted"}, {"X-Amz-Function-Error": "Unhandled"}),
            Attempt("pending", "Lambda:FunctionError"),
        ),
    ],
)
def test_a_function_gets_the_ids_and_its_answer_counts(rig, answer, attempt):
    rig.connect(vectors={"provider": "lambda", "function": "erase"})
    rig.aws.functions["erase"] = answer
    assert rig.deleter.notify("vectors", IDS, deadline=time.monotonic() + 60) == attempt
    assert [request.json for request in rig.aws.requests] == [{"version": 1, **IDS}]


def test_a_function_is_called_in_the_region_of_its_arn(rig):
    rig.connect(
        vectors={"provider": "lambda", "function": "arn:aws:lambda:eu-west-1:000000000000:function:f"}
    )
    rig.deleter.notify("vectors", IDS, deadline=time.monotonic() + 60)
    assert "/eu-west-1/lambda/" in rig.aws.requests[0].headers["Authorization"]


@pytest.mark.parametrize(
    "remote_id", ["resp_xUrLx", "resp_a1noUrLx", "resp_NoPath", "nourl", "invalid_url", "file-noroute-1"]
)
def test_an_id_that_a_404_quotes_is_not_read_as_its_words(rig, remote_id):
    rig.start()
    assert rig.delete("response", remote_id) == NOT_FOUND


@pytest.mark.parametrize("remote_id", ["resp_1", "url", "Invalid", "U"])
def test_a_wrong_route_is_known_whatever_the_id(rig, remote_id):
    mock = rig.mock()
    rig.connect(main=mock.connection(base_url=f"{mock.origin}/wrong"))
    assert rig.delete("response", remote_id) == Attempt("pending", "UnknownRoute")


@pytest.mark.parametrize("fault", [500, 429, "drop"])
def test_the_delete_is_tried_although_the_cancel_keeps_failing(rig, fault):
    mock = rig.start()
    mock.add("response", "other")
    mock.fail(fault, path="/cancel", times=None)
    assert rig.delete("response", mock.add("response")) == DELETED
    assert mock.stored() == {"other"}


def test_a_failing_cancel_keeps_pending_what_nothing_else_can_stop(rig):
    mock = rig.start()
    mock.fail(500, path="/cancel", times=None)
    assert rig.delete("batch", mock.add("batch", running=True)) == Attempt("pending", "Http500")


def test_a_cancels_retry_after_does_not_hold_back_the_delete(rig):
    mock = rig.start()
    mock.fail(Answer(429, headers={"Retry-After": "600"}), path="/cancel", times=None)
    assert rig.delete("response", mock.add("response")) == DELETED
    assert mock.stored() == set()


def test_a_delete_that_needs_the_cancel_reports_the_cancels_failure(rig):
    mock = rig.start("anthropic")
    mock.fail(500, path="/cancel", times=None)
    assert rig.delete("batch", mock.add("batch", running=True)) == Attempt("pending", "Http500")


@pytest.mark.parametrize("message", ["resp_xUrL not found", "No resp_xUrL in project proj_7noPath2"])
def test_an_id_needs_no_quotes_and_may_be_another_things(rig, message):
    rig.start().fail(Answer(404, {"error": {"message": message}}), method="DELETE")
    assert rig.delete("response", "resp_xUrL") == NOT_FOUND
