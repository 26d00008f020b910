"""Serves the page and answers its requests, on the loopback address alone."""

import asyncio
import json
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse

from netloupe.errors import UserError
from netloupe.explorer.wire import pack

HOST, PORT = "127.0.0.1", 8765
MOST_BYTES = 256 * 2**20  # in one request
Answer = Callable[[str, Mapping[str, Any]], dict[str, Any]]


def build_app(answer: Answer, worker: Executor, page: str, scripts: Mapping[str, Path]) -> FastAPI:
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
        own = f"http://{request.headers['host']}"
        if request.headers.get("origin", own) != own:
            return refuse(403, "Only the explorer's own page may ask.")
        if int(request.headers.get("content-length", MOST_BYTES + 1)) > MOST_BYTES:
            return refuse(
                413, f"A request must state its length, of {MOST_BYTES >> 20} MB at most."
            )
        try:
            params = dict(json.loads(await request.body()))
        except (ValueError, TypeError, RecursionError):
            return refuse(400, "A request's body must be a JSON object.")
        loop = asyncio.get_running_loop()
        try:
            content = await loop.run_in_executor(worker, lambda: pack(answer(name, params)))
        except UserError as error:
            return refuse(400, str(error))
        return Response(content, media_type="application/octet-stream")

    return app


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((HOST, 0))
        raise UserError(
            f"Port {port} cannot be used: {error.strerror}. Choose another --port."
        ) from None


def serve(
    answer: Answer,
    warm_up: Callable[[], None],
    page: str,
    scripts: Mapping[str, Path],
    port: int | None,
    browser: bool,
) -> None:
    # Each further thread would get its own heap and its own team of torch's workers.
    with _listen(port) as listener, ThreadPoolExecutor(1) as worker:
        # Without this, each small answer would wait for a delayed acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        worker.submit(warm_up).result()
        address = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(address, flush=True)
        print("The explorer is at that address. Press Ctrl-C to stop it.", file=sys.stderr)
        if browser:  # a text-mode browser would not return
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        config = uvicorn.Config(
            build_app(answer, worker, page, scripts), log_level="warning", lifespan="off"
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
