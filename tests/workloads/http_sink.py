"""http_sink.py PORT: accepts every POST on loopback, and prints its Authorization header."""

import socketserver
import sys
from http.server import BaseHTTPRequestHandler


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        print(self.headers["Authorization"], flush=True)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


if __name__ == "__main__":
    socketserver.TCPServer(("127.0.0.1", int(sys.argv[1])), Sink).serve_forever()
