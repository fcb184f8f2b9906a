"""An HTTP server on the loopback interface, for the duration of a test."""

import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer


@contextmanager
def serve_http(handler_type):
    """Yield the base URL of a server that handles requests with `handler_type`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler_type) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
