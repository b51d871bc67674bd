"""Clients that start while their coordinator is down."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import wait_until

import h5coord


def test_a_file_and_a_lock_wait_for_a_restart(path, serve, caplog):
    server = serve("--root", path.parent)
    server.kill()

    def write():
        with h5coord.File(path, "a", **server.options) as f:
            f["x"] = 1
            return f["x"][()]

    def lock():
        with h5coord.lock("name", timeout=100, **server.options) as held:
            return held.token

    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(write), pool.submit(lock)]
        wait_until(lambda: caplog.text.count("Waiting up to") == 2 or any(call.done() for call in calls))
        server.restart()
        assert all(call.result() >= 1 for call in calls)


@pytest.mark.parametrize(("timeout", "code"), [(0, "UNREACHABLE"), (0.3, "TIMEOUT")])
def test_a_lock_waits_no_longer_than_it_was_told(serve, caplog, timeout, code):
    server = serve()
    server.kill()
    with pytest.raises(OSError) as caught, h5coord.lock("name", timeout=timeout, **server.options):
        pass
    assert caught.value.code == code
    assert timeout or server.url not in caplog.text


def test_a_bad_certificate_is_not_waited_out(path, serve, caplog):
    cert, key = path.parent / "cert.pem", path.parent / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    server = serve("--tls-cert", cert, "--tls-key", key)
    with pytest.raises(OSError, match=r"certificate.*H5COORD_CA") as caught:
        h5coord.File(path, "a", **server.options)
    assert "Start it" not in str(caught.value)
    assert server.url not in caplog.text
