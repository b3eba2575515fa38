"""A cluster over TLS. The development server has neither TLS nor keys, so a proxy in front of it stands for both."""

import asyncio
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
import tomlkit
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.cluster import QUICK, ClusterServers, need_programs

NAME = "cluster.test"
# HTTP/2 packs headers with a Huffman code, in which "Bearer " and each of these two letters fill whole bytes.
API_KEY = "XZZXXXZXZZZXZXXZ"
PACKED_KEY = API_KEY.encode().translate(bytes.maketrans(b"XZ", b"\xfc\xfd"))


def certify(folder):
    """One self-signed certificate serves as the authority's, the servers' and the client's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={NAME}"), timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(NAME)]), critical=False)
    certificate, key_file, pem = folder / "cert.pem", folder / "key.pem", serialization.Encoding.PEM
    certificate.write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem))
    key_file.touch(mode=0o600)
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return certificate, key_file


async def proxy(target, certificate, key, requests):
    """It asks for a client certificate, and adds all that each client sends to `requests`."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2"])
    context.verify_mode = ssl.CERT_REQUIRED

    async def copy(reader, writer, seen):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                seen += data
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*target.split(":"))
        requests.append(sent := bytearray())
        await asyncio.gather(copy(reader, far_writer, sent), copy(far_reader, writer, bytearray()))

    return await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)


@pytest.fixture
def secured(lev):
    need_programs()
    certificate, key = certify(lev.root / "home")
    settings = (*QUICK, "ssl=on", f"ssl_cert_file={certificate}", f"ssl_key_file={key}")
    with ClusterServers(lev.root / "servers", settings) as servers:
        yield servers, certificate, key


async def test_a_run_goes_through_tls_with_an_api_key(lev, secured):
    (servers, certificate, key), requests = secured, []
    front = await proxy(servers.temporal, certificate, key, requests)
    table = {
        "temporal": f"127.0.0.1:{front.sockets[0].getsockname()[1]}",
        "postgres": servers.postgres.replace("127.0.0.1", NAME)
        + f"?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={certificate}",
        "tls_ca": "~/cert.pem",
        "tls_cert": "~/cert.pem",
        "tls_key": "~/key.pem",
        "tls_server_name": NAME,
    }

    def use():
        lev.env["TEMPORAL_API_KEY"] = API_KEY
        lev.configure(tables=tomlkit.dumps({"cluster": table | {"tls_server_name": "other.test"}}))
        checks = lev.json("doctor", "--offline", code=1)["checks"]
        assert [it["name"] for it in checks if it["status"] == "fail"] == ["temporal", "workers"] and not requests

        lev.configure(tables=tomlkit.dumps({"cluster": table}))
        lev.start("worker")
        assert lev("watch", lev.spawn("Done.")).stdout.strip() == "Done."
        lev("doctor", "--offline")

    try:
        await asyncio.to_thread(use)
        assert len(requests) >= 3 and all(PACKED_KEY in sent for sent in requests)  # the worker, daemon and doctor
    finally:
        front.close()
