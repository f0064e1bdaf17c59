"""A loopback receiver of bucket notifications."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


@dataclass(frozen=True)
class Delivery:
    authorization: str | None
    records: list[dict[str, Any]]
    status: int


class Webhook:
    """Answers every POST with `status`, or with 400 if its key is in `refuses`, and keeps it."""

    def __init__(self) -> None:
        self.status = 200
        self.refuses: set[str] = set()
        self.deliveries: list[Delivery] = []
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                message = json.loads(self.rfile.read(int(self.headers["content-length"])))
                key = message["Records"][0]["s3"]["object"]["key"]
                status = 400 if key in webhook.refuses else webhook.status
                delivery = Delivery(self.headers["authorization"], message["Records"], status)
                webhook.deliveries.append(delivery)
                self.send_response(delivery.status)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, format: str, *args: Any) -> None:
                """Keep the tests' output clean."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/events"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def records(self, bucket: str, status: int = 200) -> list[dict[str, Any]]:
        """The records about `bucket` that were answered with `status`."""
        answered = [record for each in self.deliveries if each.status == status for record in each.records]
        return [record for record in answered if record["s3"]["bucket"]["name"] == bucket]
