"""Temporal's settings, through a proxy that demands TLS and a client certificate."""

import asyncio
import ssl
import subprocess
from contextlib import suppress

import pytest

from loopcap.errors import LoopcapError, UsageError
from loopcap.store.records import Spec
from loopcap.worker.client import connect, queue_of
from tests.services import free_port

pytestmark = pytest.mark.anyio


@pytest.fixture
def certificate(tmp_path):
    paths = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extensions = "-addext subjectAltName=DNS:temporal.test -addext basicConstraints=CA:FALSE"
    command = [*make.split(), *extensions.split(), "-out", paths[0], "-keyout", paths[1]]
    subprocess.run(command, check=True, capture_output=True)
    return paths


@pytest.fixture
async def secured(temporal, certificate, monkeypatch):
    """The proxy's address, and what has passed through it."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate[0])
    context.load_cert_chain(*certificate)
    context.set_alpn_protocols(["h2"])
    context.verify_mode = ssl.CERT_REQUIRED
    seen = bytearray()

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                seen.extend(data)
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        back, forth = await asyncio.open_connection("127.0.0.1", temporal.port)
        await asyncio.gather(pump(reader, forth), pump(back, writer))

    proxy = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(certificate[0]))
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")
    yield f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}", seen
    proxy.close()


async def test_tls_a_client_certificate_and_a_key_reach_the_server(
    secured, certificate, monkeypatch
):
    address, seen = secured
    key = "2101201102210012" * 2
    monkeypatch.setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", str(certificate[0]))
    monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", str(certificate[1]))
    monkeypatch.setenv("TEMPORAL_API_KEY", key)
    await connect(address)
    # HTTP/2 compresses a header with a Huffman code in which 0, 1 and 2 are five-bit numbers.
    assert "".join(f"{int(digit):05b}" for digit in key) in "".join(f"{b:08b}" for b in seen)


async def test_a_refused_handshake_names_the_settings(secured):
    with pytest.raises(LoopcapError, match="TEMPORAL_TLS"):
        await connect(secured[0])


async def test_a_missing_certificate_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(tmp_path / "gone.pem"))
    with pytest.raises(UsageError, match=r"gone\.pem"):
        await connect(f"127.0.0.1:{free_port()}")


async def test_an_unknown_namespace_stops_the_start(temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "nowhere")
    with pytest.raises(LoopcapError, match="nowhere"):
        await connect(temporal.address)


async def test_a_server_that_is_down_is_explained():
    with pytest.raises(LoopcapError, match=r"\d: Connection refused\. Check that"):
        await connect(f"127.0.0.1:{free_port()}")


@pytest.mark.parametrize("address", ["", "localhost", ":7233", "localhost:x", "http://localhost:1"])
async def test_a_bad_address_is_refused(address):
    with pytest.raises(UsageError, match="HOST:PORT"):
        await connect(address)


def test_a_queue_goes_by_the_agent_and_its_data_but_not_its_folder_or_model():
    own = [Spec(name="a", source="/x/shop.py:a"), Spec(name="a", source="/y/shop.py:a", model="m")]
    assert queue_of(own[0]) == queue_of(own[1]) != queue_of(Spec(name="a", source="/x/bank.py:a"))
    ready = [Spec(name="qa", source="qa", options={"sample": flag}) for flag in (True, False)]
    assert queue_of(ready[0]) != queue_of(ready[1])
