"""A stand-in for a mirror of the model hub. Like real mirrors, it answers a missing file with a plain 404."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

MODEL = "some/model"
COMMIT = "a" * 40


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, status, body=b"", headers=(), cut_off=False):
        self.send_response(status)
        for name, value in (("Content-Length", str(len(body))), *headers):
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET" and not cut_off:
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server
        path = unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        name = path.removeprefix(f"/{MODEL}/resolve/{COMMIT}/")
        if hub.failure:
            status, headers = hub.failure
            self._send(status, headers=headers.items())
        elif path.startswith(f"/api/models/{MODEL}/revision/"):
            self._send(200, json.dumps({"id": MODEL, "sha": COMMIT}).encode())
        elif path == f"/api/models/{MODEL}/tree/{COMMIT}":
            listing = [
                {"type": "file", "path": file, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for file, content in hub.files.items()
            ]
            self._send(200, json.dumps(listing).encode())
        elif name in hub.files:
            headers = {"ETag": hashlib.sha1(hub.files[name]).hexdigest(), "X-Repo-Commit": COMMIT}
            self._send(200, hub.files[name], headers.items(), cut_off=name in hub.cut_off)
        else:
            self._send(404)

    do_HEAD = do_GET


class FakeHub(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.cut_off = set()  # the files whose connection is dropped before their content
        self.failure = None  # the status and the headers with which it answers everything
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()
