"""Listening on a port, from the service's start to its stop."""

import socket
from collections.abc import Callable, Sequence

import uvicorn

from loopcap.blocking import claim_loop
from loopcap.errors import UsageError
from loopcap.server.app import create_app
from loopcap.server.service import Service


class Server(uvicorn.Server):
    """A lifespan would end only after every stream has, and streams end with the service."""

    def __init__(
        self,
        service: Service,
        origins: Sequence[str] = (),
        ready: Callable[[], None] = lambda: None,
    ) -> None:
        config = uvicorn.Config(
            create_app(service, origins),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=75,  # longer than a proxy's, which would meet a closed connection
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)
        self._service, self._ready = service, ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        claim_loop()
        await self._service.start()
        await super().startup(sockets)
        self._ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for listening in self.servers:
            listening.close()
        await self._service.stop()
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise UsageError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def address(listening: socket.socket) -> str:
    """The URL at which this machine reaches the socket."""
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
