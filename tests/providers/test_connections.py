"""Many requests at once, to one model server."""

import asyncio

from loopcap.models.providers import http


def test_a_burst_waits_for_no_connection_and_leaves_few_open(monkeypatch):
    monkeypatch.setattr(http, "_CLIENT_REQUESTS", 2)

    async def burst():
        together, closed = asyncio.Barrier(7), asyncio.Semaphore(0)

        async def serve(reader, writer):
            await reader.readuntil(b"{}")
            await together.wait()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
            await reader.read()
            writer.close()
            closed.release()

        async def ask(url):
            async with http.post(url, b"{}", {}, None) as response:
                return await response.aread()

        server = await asyncio.start_server(serve, "127.0.0.1", 0)
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with asyncio.timeout(30):
            assert await asyncio.gather(*(ask(url) for _ in range(7))) == [b"ok"] * 7
            for _ in range(5):
                await closed.acquire()
        (kept,) = http._clients[asyncio.get_running_loop(), False]
        await kept.aclose()
        server.close()

    asyncio.run(burst())
