"""Serves sentence embeddings over HTTP, with a thread for each connection. It needs PyTorch and transformers.

    curl --data-binary 'A sash for the relay.' http://127.0.0.1:8000/embed

A request's body is a text in UTF-8, of up to 64 KiB. The model reads its first 256 tokens.
"""

import argparse
import contextlib
import json
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tasuki
from embedder import MAX_TOKENS, Embedder, device_of
from transformers import AutoModel, AutoTokenizer

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_BYTES = 64 * 1024


def load(rt: tasuki.Runtime, name_or_folder: str) -> Callable[[str], list[float]]:
    tokenizer = AutoTokenizer.from_pretrained(name_or_folder)
    embedder = Embedder(rt, AutoModel.from_pretrained(name_or_folder).to(device_of(rt)).eval())
    tokenizing = threading.Lock()  # a call changes the tokenizer's settings

    def embed(text: str) -> list[float]:
        with tokenizing:
            tokens = tokenizer(text, truncation=True, max_length=MAX_TOKENS)["input_ids"]
        return [float(each) for each in embedder.embed(tokens)]

    return embed


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port: int, embed: Callable[[str], list[float]]) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.embed = embed


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_POST(self) -> None:
        status, reply = self.answer()
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self) -> tuple[HTTPStatus, dict[str, object]]:
        length = self.headers.get("Content-Length", "")
        if self.path != "/embed":
            return HTTPStatus.NOT_FOUND, {"error": "the only path is /embed"}
        if not length.isdecimal():
            return HTTPStatus.LENGTH_REQUIRED, {"error": "the request needs a Content-Length"}
        if len(length) > 9 or int(length) > MAX_BYTES:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"error": f"a text has at most {MAX_BYTES} bytes"}
        body = self.rfile.read(int(length))
        if len(body) != int(length):
            return HTTPStatus.BAD_REQUEST, {"error": "the text is shorter than its Content-Length"}
        if b"\0" in body:
            return HTTPStatus.BAD_REQUEST, {"error": "the text has zero bytes, so it may be UTF-16 and not UTF-8"}
        try:
            return HTTPStatus.OK, {"embedding": self.server.embed(body.decode("utf-8-sig"))}
        except UnicodeDecodeError:
            return HTTPStatus.BAD_REQUEST, {"error": "the text is not UTF-8"}
        except tasuki.Error as why:
            return HTTPStatus.INTERNAL_SERVER_ERROR, {"error": str(why)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on Hugging Face, or a folder")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free one")
    arguments = parser.parse_args()
    with tasuki.Runtime() as rt:
        try:
            server = Server(arguments.port, load(rt, arguments.model))
        except (OSError, OverflowError, ValueError) as why:
            sys.exit(f"cannot serve {arguments.model} on port {arguments.port}: {why}")
        print(f"serving on http://127.0.0.1:{server.server_port}/embed with {rt.device_name}", flush=True)
        with server, contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
