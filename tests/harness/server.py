"""Starts `profctl serve` and makes requests to it."""

import contextlib
import http.client
import json
import subprocess
import urllib.parse
from dataclasses import dataclass

from .machine import PROFCTL


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        assert self.status == 200, self.text
        return json.loads(self.body)


class Server:
    """`profctl serve ARGS` on a free port of loopback."""

    def __init__(self, spawn, *args, listen="127.0.0.1:0", wrapper=(), env=None):
        argv = [*wrapper, PROFCTL, "serve", *(["--listen", listen] if listen else []), *args]
        self.process = spawn(*argv, env={"TZ": "UTC", **(env or {})}, stdout=subprocess.PIPE)
        self.url = self.process.stdout.readline().strip()
        assert self.url, "profctl serve printed no address"
        self.port = urllib.parse.urlsplit(self.url).port

    def get(self, path, headers=None, method="GET", **arguments):
        query = "?" + urllib.parse.urlencode(arguments, doseq=True) if arguments else ""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 60)) as client:
            client.request(method, path + query, headers=headers or {})
            reply = client.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
