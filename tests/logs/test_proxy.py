"""`toolgauge record`, as a process between a client and the test server."""

import asyncio
import gzip
import http.client
import json
import resource
import socket
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from aiohttp import web
from support.cases import lines_of
from support.dialects import ThreeApiServer
from support.logs import ARGUMENTS, ASK, TELL, WEATHER, recorder, say
from support.runs import logged
from support.server import FakeServer, completion, event_stream, events_of

from toolgauge.logs.containers import records_of

pytestmark = pytest.mark.slow

KEY = "sk-0123456789abcdefghij"
ASKED = {"model": "fake", "messages": [say("user", ASK)], "tools": [{"type": "function", "function": WEATHER}]}
CALL = completion("Let me look.", [("weather", ARGUMENTS)])
EXPECT = [{"name": "weather", "arguments": ARGUMENTS}]


@pytest.fixture
def server():
    with ThreeApiServer() as running:
        running.respond = lambda request: CALL if request["messages"][-1]["role"] == "user" else completion(TELL)
        yield running


def connect(proxy):
    return closing(http.client.HTTPConnection(urlsplit(proxy.url).netloc, timeout=60))


def post(proxy, body=ASKED, path="/v1/chat/completions", method="POST", **headers):
    with connect(proxy) as connection:
        sent = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, sent, {name.replace("_", "-"): each for name, each in headers.items()})
        reply = connection.getresponse()
        reply.body = reply.read()
        return reply


def test_a_request_and_its_reply_pass_unchanged(server):
    seen, odd = {}, b'{ "choices" : [{"message": {"content": "caf\\u00e9"}}],\n"x": 1.50 }'

    async def respond(request):
        seen.update(body=await server.http.read(), path=server.http.raw_path, headers=dict(server.http.headers))
        return web.Response(body=gzip.compress(odd, mtime=0), headers={"Content-Encoding": "gzip", "X-Id": "7"})

    server.respond, sent = respond, json.dumps(ASKED, indent=3).encode()
    with recorder(server.url) as proxy:
        reply = post(proxy, sent, "/v1/chat/completions?a=b%2Fc", Authorization=KEY, Accept_Encoding="gzip")
        assert json.loads(post(proxy, None, "/v1/models", "GET").body) == {"data": [{"id": "fake"}]}
        assert post(proxy, {}, "/v1/embeddings").status == 404
    assert (reply.body, reply.headers["X-Id"]) == (gzip.compress(odd, mtime=0), "7")
    assert (seen["body"], seen["path"]) == (sent, "/v1/chat/completions?a=b%2Fc")
    assert seen["headers"].keys() - {"Connection"} == {"Host", "Authorization", "Accept-Encoding", "Content-Length"}
    assert (seen["headers"]["Authorization"], seen["headers"]["Accept-Encoding"]) == (KEY, "gzip")
    assert [line["response"] for line in logged("log")] == [{"choices": [{"message": {"content": "café"}}]}]
    assert (proxy.returncode, "Recorded 1 request." in proxy.said) == (0, True)


def test_each_api_gives_the_same_case_whole_and_streamed(server, cli):
    function = WEATHER
    requests = {
        "chat/completions": ASKED,
        "responses": {"input": ASK, "tools": [{"type": "function", **function}]},
        "messages": ASKED | {"tools": [{"name": "weather", "input_schema": function["parameters"]}]},
    }
    with recorder(server.url) as proxy:
        for api, request in requests.items():
            for stream in (False, True):
                post(proxy, request | {"stream": stream}, f"/v1/{api}")
    assert "Skipped 5 because it is a duplicate" in cli("import", "log.jsonl")
    assert [case["expect"] for case in lines_of()] == [EXPECT]


def test_the_requests_of_one_conversation_are_one_cluster(server, cli):
    called = CALL["choices"][0]["message"]
    result = say("tool", "3", tool_call_id=called["tool_calls"][0]["id"])
    whole = [say("user", ASK), called, result, say("assistant", TELL), say("user", "And now?")]
    with recorder(server.url) as proxy:
        for messages in (whole[:1], [say("user", "Is it cold in Oslo?")], whole[:3], whole):
            post(proxy, ASKED | {"messages": messages})
    said = cli("import", "log.jsonl")
    assert "Wrote 4 cases" in said
    assert "from 4 logged records.\nThey count as 2 independent examples" in said


def test_a_stream_passes_as_it_arrives_and_one_that_breaks_off_is_no_key(server, cli):
    was_read = threading.Event()

    async def respond(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(server.http)
        await response.write(f"data: {json.dumps(events_of(CALL)[0])}\n".encode())
        await asyncio.to_thread(was_read.wait, 120)
        server.http.transport.abort()
        return response

    server.respond = respond
    with recorder(server.url) as proxy, connect(proxy) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(ASKED))
        reply = connection.getresponse()
        assert b'"Let"' in reply.readline()
        was_read.set()
        with pytest.raises(http.client.IncompleteRead):
            reply.read()
    assert "There is no case to write" in cli("import", "log.jsonl", code=2)


@pytest.mark.parametrize("event", ["junk", {"choices": [{"delta": {"tool_calls": 7}}]}, {"error": {"message": "No."}}])
def test_an_odd_stream_reaches_the_app_whole_and_is_no_key(server, cli, event):
    first, *rest = events_of(completion("It is cold."))
    server.respond = lambda request: event_stream([first, event, *rest])
    with recorder(server.url) as proxy:
        assert post(proxy).body.decode() == event_stream([first, event, *rest]).text
    assert "There is no case to write" in cli("import", "log.jsonl", code=2)


def test_no_header_and_no_key_is_stored_and_the_file_is_its_owners_alone(server):
    remote = {"type": "mcp", "authorization": "a-second-secret"}
    request = ASKED | {"messages": [say("user", f"My key is {KEY}.")], "tools": [remote], "api_key": "a-third-secret"}
    with recorder(server.url, umask=0) as proxy:
        post(proxy, request, Authorization=f"Bearer {KEY}", X_Team="the-team")
        server.respond = lambda request: (401, {"error": {"message": f"Wrong key: {KEY[:9]}***"}})
        assert post(proxy, path=f"/v1/chat/completions?key={KEY}").status == 401
    text = Path("log.jsonl").read_text()
    assert [line["status"] for line in logged("log")] == [200, 401]
    assert [word for word in (KEY[:9], "secret", "the-team") if word in text + proxy.said] == []
    assert Path("log.jsonl").stat().st_mode & 0o777 == 0o600


def test_it_serves_no_web_page_and_goes_only_upstream(server):
    with recorder(server.url) as proxy, FakeServer() as other:
        for header in ({"Origin": "http://page.test"}, {"Host": "page.test"}, {"Sec_Fetch_Site": "cross-site"}):
            assert post(proxy, **header).status == 403
        own = urlsplit(proxy.url).netloc
        assert post(proxy, path=f"{other.url}/chat/completions", Host=own).status == 400
        assert post(proxy, path=f"//127.0.0.1:{other.port}/v1/chat/completions").status == 404
        assert server.requests == []
        server.respond = lambda request: web.Response(status=307, headers={"Location": f"{other.url}/chat/completions"})
        assert post(proxy).status == 307
        assert other.requests == []
        listening = [each for each in psutil.Process(proxy.pid).net_connections() if each.status == "LISTEN"]
        assert [each.laddr.ip for each in listening] == ["127.0.0.1"]


def test_a_server_that_is_down_gives_the_app_a_502():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with recorder(f"http://127.0.0.1:{closed.getsockname()[1]}/v1") as proxy:
            reply = post(proxy)
    assert (reply.status, b"did not answer" in reply.body) == (502, True)


def test_a_failure_to_write_spares_the_app_and_is_reported(server):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    with recorder(server.url, preexec_fn=small_disk) as proxy:
        for text in ("One", "x" * (2 << 20), "Three"):
            assert json.loads(post(proxy, ASKED | {"messages": [say("user", text)]}).body) == CALL
    assert [line["request"]["messages"][0]["content"] for line in logged("log")] == ["One", "Three"]
    assert (proxy.returncode, "1 request could not be recorded: File too large." in proxy.said) == (2, True)


def test_a_line_that_a_crash_cut_short_spoils_no_other_and_the_log_goes_on(server):
    asked = ASKED | {"messages": [say("user", "Grüße aus 東京")]}
    with recorder(server.url) as proxy:
        post(proxy, asked)
    line = Path("log.jsonl").read_bytes()
    Path("log.jsonl").write_bytes(line + b"\n".join(line[:end] for end in range(1, len(line) - 1)))
    with recorder(server.url) as proxy:
        post(proxy, asked)
    whole = [record for _, record in records_of(Path("log.jsonl"), skip=lambda *_: None)]
    assert [record["request"]["messages"] for record in whole] == [asked["messages"]] * 2


def test_what_cannot_work_is_refused_with_its_fix(server, cli):
    def refused(*flags, upstream=server.url):
        return cli("record", "--upstream", upstream, *flags, code=2)

    Path("notes.txt").write_text("Mine.")
    assert "is not a log of `toolgauge record`" in refused("-o", "notes.txt")
    assert Path("notes.txt").read_text() == "Mine."
    assert "must be the server's URL" in refused(upstream="localhost:8080")
    assert KEY not in refused(upstream=server.url.replace("//", f"//me:{KEY}@"))
    assert "own port" in refused("--port", server.port)
    with recorder(server.url) as proxy:
        assert "Another `toolgauge record` is writing" in refused("--port", 0)
        assert "is taken" in refused("-o", "other.jsonl", "--port", urlsplit(proxy.url).port)
