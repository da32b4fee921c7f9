"""A server that speaks the protocol, and can be made to fail. test_server.py has a real one."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789"


def completion(text, ending="stop", **message):
    return 200, {"choices": [{"message": {"content": text, **message}, "finish_reason": ending}]}


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.calls, self.statuses = f"http://127.0.0.1:{self.server_port}/v1", [], []
        #: The status and the body for a call, given the text that would be right.
        self.respond = lambda call, text: completion(text)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, key = call["messages"][0]["content"], self.headers["Authorization"]
        if call["model"] == "judge":
            text = "<think>yes?</think> No." if "Brill" in prompt else "Yes."
        elif call["model"] == "author":
            text = ""
        else:
            subject = json.loads(prompt.splitlines()[-2].removeprefix("Input:"))["subject"]
            text = "Sure! " + json.dumps({"new_prompt": f"{subject} trades with"})
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        status, body = (
            self.server.respond(call, text) if status == 200 else (status, {"error": key})
        )
        self.server.calls.append((status, key))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
