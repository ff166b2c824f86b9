"""A loopback server that speaks OpenAI, Anthropic and Gemini, and fails on request.

To run it by itself: python -m emobench_assets_tests.support.servers [--latency S] [--reply TEXT] [--slots N].
It prints its URL; GET /stats then tells how many calls were answered, and between which times.
"""

import argparse
import json
import math
import socket
import socketserver
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from emobench_assets_tests.support.batch_servers import Batches
from emobench_assets_tests.support.wire_formats import (
    QUOTA,
    RESET,
    STALL,
    Anthropic,
    Call,
    Error,
    Gemini,
    OpenAI,
    Raw,
    RejectedError,
    encode,
    require,
)


@dataclass
class Upload:
    data: bytes = b""
    state: str = "PROCESSING"
    is_requests: bool = False


class Tokens(list):
    """A reply as a list of its tokens, each with the probabilities of the likeliest tokens at its place."""

    def __str__(self):
        return "".join(token for token, _ in self)

    def logprobs(self, most):
        def entry(token, shares):
            return {
                "token": token,
                "logprob": math.log(shares.get(token, 1e-30)),
                "bytes": list(token.encode()),
            }

        def top(shares):
            return [entry(token, shares) for token in sorted(shares, key=shares.get, reverse=True)[:most]]

        return {"content": [entry(token, shares) | {"top_logprobs": top(shares)} for token, shares in self]}


class ModelServer:
    """`answer(text)` gives a reply's text or Tokens, which is billed as 100 tokens in and 10 out.

    `fault(call)` may return Error, Raw, RESET, STALL, QUOTA or a bare status instead of None.
    `key` and `models`, if given, are the only ones accepted. A `reasoning` model rejects `temperature`
    and `max_tokens`, and a `text_only` one rejects media. All can be changed while it runs.
    With `slots`, a call beyond that many at once is refused with 429, and told to wait a second.
    `batches` has the batch APIs, and the ways to steer them.
    """

    def __init__(
        self,
        answer=lambda text: "neutral",
        latency=0.0,
        *,
        fault=lambda call: None,
        key=None,
        models=None,
        reasoning=False,
        text_only=False,
        slots=None,
    ):
        self.answer, self.latency, self.fault = answer, latency, fault
        self.key, self.models, self.reasoning, self.text_only = key, models, reasoning, text_only
        self.slots, self.calls = slots, []
        self.most_in_flight = 0
        self.files, self.uploads, self.processed_state = {}, 0, "ACTIVE"
        self.batches = Batches(self)
        self.closing = threading.Event()
        self._in_flight = 0
        self._attempts = {}
        self._lock = threading.Lock()

    def __enter__(self):
        self._listener = _Listener(("127.0.0.1", 0), _Connection)
        self._listener.model_server = self
        self.root = f"http://127.0.0.1:{self._listener.server_address[1]}"
        self.url = f"{self.root}/v1"
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        # This wakes the listener, which would otherwise notice only at its next poll.
        with suppress(OSError):
            self._listener.socket.shutdown(socket.SHUT_RDWR)
        self._listener.shutdown()
        self._listener.server_close()

    @property
    def answered(self):
        """The calls that got a reply, and so would have been paid for."""
        return [call for call in self.calls if call.answered]

    def base_url(self, platform):
        return self.root if platform in ("anthropic", "gemini") else self.url

    def respond(self, method, target, headers, data):
        wire = (
            Gemini if "x-goog-api-key" in headers else Anthropic if "anthropic-version" in headers else OpenAI
        )
        path = unquote(target.partition("?")[0]).replace("/v1beta/", "/v1/")
        try:
            if path == "/stats":
                calls = self.answered
                first, last = (
                    min((c.arrived for c in calls), default=0),
                    max((c.answered for c in calls), default=0),
                )
                refused = len(self.calls) - len(calls)
                return Raw(200, {"answered": len(calls), "refused": refused, "first": first, "last": last})
            if path == "/v1/models":
                return Raw(200, wire.listing(self.models or []))
            if (answer := self.batches.respond(wire, method, path, target, headers, data)) is not None:
                return answer
            if "/files" in path:
                return self.file(method, path, headers, data)
            if path.startswith("/v1/models/") and path.endswith(":generateContent"):
                model = path.removeprefix("/v1/models/").removesuffix(":generateContent")
                return self.reply(Gemini, Call("gemini", model, target, json.loads(data), headers))
            require(
                path == {OpenAI: "/v1/chat/completions", Anthropic: "/v1/messages"}.get(wire),
                "Not Found",
                404,
            )
            body = json.loads(data)
            return self.reply(wire, Call(wire.name, body["model"], target, body, headers))
        except RejectedError as error:
            return Raw(error.status, wire.error(error.status, error.message, **error.fields))

    def check_key(self, wire, headers):
        if self.key is not None and wire.key(headers) != self.key:
            raise wire.bad_key(wire.key(headers))

    def reply(self, wire, call):
        self.calls.append(call)
        if not call.batch:
            self.check_key(wire, call.headers)
        if self.models is not None and call.model not in self.models:
            raise wire.unknown_model(call.model)
        wire.read(call, self)
        with self._lock:
            call.attempt = self._attempts[call.text] = self._attempts.get(call.text, 0) + 1
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
            is_over = self.slots is not None and self._in_flight > self.slots
        try:
            fault = Error(429, headers={"Retry-After": "1"}) if is_over else self.fault(call)
            if fault == QUOTA:
                raise wire.spent_quota()
            if isinstance(fault, int):
                fault = Error(fault)
            if isinstance(fault, Error):
                return Raw(fault.status, wire.error(fault.status, fault.message), fault.headers)
            if fault is not None:
                return fault
            if self.latency and not call.batch:
                time.sleep(self.latency)
            answer = self.answer(call.text)
            reply = Raw(200, wire.reply(call.model, str(answer)))
            if isinstance(answer, Tokens) and call.body.get("logprobs"):
                reply.body["choices"][0]["logprobs"] = answer.logprobs(call.body["top_logprobs"])
            call.answered = time.time()
            return reply
        finally:
            with self._lock:
                self._in_flight -= 1

    def file(self, method, path, headers, data):
        """Gemini's resumable upload. A clip is PROCESSING until it has been asked after."""
        command = headers.get("x-goog-upload-command", "")
        if command == "start":
            name = json.loads(data)["file"]["name"]
            require(name not in self.files, f"{name} already exists.", 409)
            is_requests = "jsonl" in headers["x-goog-upload-header-content-type"]
            self.files[name] = Upload(
                state="ACTIVE" if is_requests else "PROCESSING", is_requests=is_requests
            )
            self.uploads += 1
            return Raw(200, {}, {"X-Goog-Upload-URL": f"{self.root}/upload/{name}"})
        name = path[path.index("files/") :]
        require(name in self.files, "You do not have permission to access the File or it may not exist.", 403)
        if method == "DELETE":
            del self.files[name]
            return Raw(200, {})
        upload = self.files[name]
        upload.data += data
        if method == "GET":
            upload.state = self.processed_state
        file = {"name": name, "uri": f"{self.root}/v1/{name}", "state": upload.state}
        if method == "GET":
            return Raw(200, file)
        return Raw(
            200, {"file": file}, {"X-Goog-Upload-Status": "final" if "finalize" in command else "active"}
        )


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024


class _Connection(socketserver.StreamRequestHandler):
    """Just enough HTTP/1.1: http.server would spend more time on a request than the client under test."""

    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            while self._exchange(self.server.model_server):
                pass

    def _exchange(self, server):
        start = self.rfile.readline().decode().split()
        if not start:
            return False
        headers = {}
        while line := self.rfile.readline().decode("latin-1").strip():
            name, _, value = line.partition(":")
            headers[name.lower()] = value.strip()
        length = int(headers.get("content-length", 0))
        data = self.rfile.read(length)
        if len(data) < length or server.closing.is_set():
            return False
        answer = server.respond(start[0], start[1], headers, data)
        if answer == STALL:
            self.rfile.read(1)  # Returns when the client gives up.
        if answer in (STALL, RESET):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return False
        body = encode(answer.body)
        fields = {"Content-Type": "application/json", "Content-Length": len(body), **answer.headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.wfile.write(f"HTTP/1.1 {answer.status} -\r\n{head}\r\n".encode() + body)
        return "close" not in (headers.get("connection"), answer.headers.get("Connection"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.0)
    parser.add_argument("--reply", default="neutral")
    parser.add_argument("--slots", type=int)
    args = parser.parse_args()
    with (
        ModelServer(lambda text: args.reply, args.latency, slots=args.slots) as running,
        suppress(KeyboardInterrupt),
    ):
        print(running.url, flush=True)
        running.closing.wait()
