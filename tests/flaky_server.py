"""A local HTTP server with range requests that fails on demand.

It has a process of its own, since GDAL holds the GIL during some of its requests.
"""

import json
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path


class Server:
    def __init__(self, folder, port):
        self.folder, self.address = folder, f"http://127.0.0.1:{port}"
        self.fail(None)

    def fail(self, fault, every=1, start=0, ending=""):
        """Answer each n-th request from byte `start` with a status, a "reset" or a "short" body.

        With `ending`, only the files whose names have it fail.
        """
        (self.folder / "plan").write_text(json.dumps([fault, every, start, ending]))
        (self.folder / "log").write_text("")

    @property
    def requests(self):
        """The path and the fault of each request since `fail`."""
        return [json.loads(line) for line in (self.folder / "log").read_text().splitlines()]


@contextmanager
def serving(folder):
    with subprocess.Popen([sys.executable, __file__], cwd=folder, stdout=subprocess.PIPE) as child:
        try:
            yield Server(folder, int(child.stdout.readline()))
        finally:
            child.terminate()


class Handler(BaseHTTPRequestHandler):
    turns = count()

    def do_GET(self):
        file = Path(Path(self.path.partition("?")[0]).name)
        data = file.read_bytes() if file.is_file() else b""
        first, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
        first, last = int(first), min(int(last or len(data)), len(data) - 1)
        fault, every, start, ending = json.loads(Path("plan").read_text())
        if not (data and file.name.endswith(ending)) or first < start or next(self.turns) % every:
            fault = None
        with Path("log").open("a") as log:
            print(json.dumps([self.path, fault]), file=log)
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return self.connection.close()
        if isinstance(fault, int) or not data:
            return self.send_error(fault or 404)
        body = data[first : last + 1]
        self.send_response(206 if "Range" in self.headers else 200)
        if "Range" in self.headers:
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(data)}")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("ETag", str(file.stat().st_mtime_ns))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if fault == "short" else body)
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
