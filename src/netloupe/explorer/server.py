"""Serves the page and answers its requests, on the loopback address alone."""

import asyncio
import json
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from starlette.requests import ClientDisconnect

from netloupe.errors import UserError
from netloupe.explorer.cancelling import Cancelled, is_cancelled, stop_if_cancelled
from netloupe.explorer.failures import contained
from netloupe.explorer.wire import pack
from netloupe.probe.tracing.running import rewinds_randomness

HOST, PORT = "127.0.0.1", 8765
MOST_BYTES = 256 * 2**20  # in one request
Respond = Callable[[str, Mapping[str, Any]], dict[str, Any]]


def build_app(
    respond: Respond, worker: Executor, page: str, scripts: Mapping[str, Path]
) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])

    def refuse(status: int, message: str) -> Response:
        return JSONResponse({"error": message.encode(errors="replace").decode()}, status)

    @app.get("/")
    def index() -> Response:
        return HTMLResponse(page)

    @app.get("/static/{name:path}.js")
    def script(name: str) -> Response:
        if name not in scripts:
            return refuse(404, "There is no such script.")
        headers = {"Cache-Control": "no-cache"}
        return FileResponse(scripts[name], media_type="text/javascript", headers=headers)

    @app.post("/api/{name}")
    async def api(name: str, request: Request) -> Response:
        origin = f"http://{request.headers['host']}"
        if request.headers.get("origin", origin) != origin:
            return refuse(403, "Only the explorer's own page may ask.")
        if int(request.headers.get("content-length", MOST_BYTES + 1)) > MOST_BYTES:
            most = MOST_BYTES >> 20
            return refuse(413, f"A request must state its length, of {most} MB at most.")
        try:
            params = dict(json.loads(await request.body()))
        except (ValueError, TypeError, RecursionError, ClientDisconnect):
            return refuse(400, "A request's body must be a JSON object.")
        cancelled = threading.Event()

        def work() -> bytes:
            is_cancelled.set(cancelled)
            stop_if_cancelled()
            with contained(f"The request {name}"):
                return pack(respond(name, params))

        leaving = asyncio.ensure_future(request.receive())  # all that can still come is the end
        leaving.add_done_callback(lambda _: cancelled.set())
        try:
            content = await asyncio.get_running_loop().run_in_executor(worker, work)
        except UserError as error:
            return refuse(400, str(error))
        except Cancelled:
            return refuse(400, "The page no longer waits for this.")
        finally:
            leaving.cancel()
        return Response(content, media_type="application/octet-stream")

    return app


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((HOST, 0))
        problem = f"Port {port} cannot be used: {error.strerror}."
        raise UserError(f"{problem} Choose another --port.") from None


def is_in_event_loop() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


class Server:
    """A page that is ready at its `address`, once it is run or started."""

    def __init__(
        self,
        respond: Respond,
        warm_up: Callable[[], None],
        page: str,
        scripts: Mapping[str, Path],
        port: int | None,
    ) -> None:
        with ExitStack() as resources:
            self._listener = resources.enter_context(_listen(port))
            # Without this, each small answer would wait for a delayed acknowledgement.
            self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Each further thread would get its own heap and its own team of torch's workers.
            worker = resources.enter_context(ThreadPoolExecutor(1))
            worker.submit(rewinds_randomness.set, False)
            worker.submit(warm_up).result()
            self._resources = resources.pop_all()
        self.address = f"http://{HOST}:{self._listener.getsockname()[1]}/"
        app = build_app(respond, worker, page, scripts)
        # Uvicorn's own logging set-up would close the handlers of the program that it runs in.
        config = uvicorn.Config(app, log_config=None, log_level="warning", lifespan="off")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __repr__(self) -> str:
        return f"<Server at {self.address}>"

    def _announce(self, browser: bool, how_to_stop: str) -> None:
        print(self.address, flush=True)
        print(f"The explorer is at that address. {how_to_stop}", file=sys.stderr)
        if browser:  # a text-mode browser would not return
            threading.Thread(target=webbrowser.open, args=[self.address], daemon=True).start()

    def _serve(self) -> None:
        with self._resources, suppress(KeyboardInterrupt):
            self._server.run([self._listener])

    def run(self, browser: bool) -> None:
        """Serve until interrupted."""
        self._announce(browser, "Press Ctrl-C to stop it.")
        self._serve()

    def start(self, browser: bool) -> Self:
        """Serve from a thread, until `stop` or the end of the program."""
        self._announce(browser, "Call stop() on the result to stop it.")
        self._thread.start()
        return self

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()
