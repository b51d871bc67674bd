"""`h5coord view` from the wheel, which has no Node on the PATH."""

import json
from urllib.request import ProxyHandler, build_opener

import h5py
from installation import PATIENCE_SECONDS


def test_the_wheel_serves_the_page_and_a_file_of_h5py(installed, path):
    with h5py.File(path, "w") as f:
        f["gain"] = [1.5, 2.5]
    view = installed.start("view", path, program=installed.command)
    url = view.stdout.readline().strip()

    def fetch(name, body=None):
        with build_opener(ProxyHandler({})).open(url + name, body, PATIENCE_SECONDS) as answer:
            return answer.read().decode()

    assert 'src="page.js"' in fetch("")
    assert "Follow the last" in fetch("page.js")
    assert ".strip" in fetch("page.css")
    assert "==== three " in fetch("licenses.txt")
    assert json.loads(fetch("descriptions", b'["/gain"]'))[0]["shape"] == [2]
    view.terminate()
    assert view.wait(PATIENCE_SECONDS) == 0
