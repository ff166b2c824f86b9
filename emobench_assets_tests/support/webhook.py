import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def webhook(statuses=()):
    """Yields a loopback address, and the list of what it accepts. It first answers with `statuses`.

    A redirect leads to a page that takes any GET, and Python's own user agent is refused, as Discord does.
    """
    posts, statuses = [], list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = statuses.pop(0) if statuses else 200
            if self.headers["User-Agent"].startswith("Python-urllib"):
                status = 403
            if status == 200:
                posts.append(body)
            self.send_response(status)
            self.send_header("Location", "/moved")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}/hook", posts
        listener.shutdown()
