"""A coordinator's web pages."""

import base64
import http.client
import socket
import ssl

import pytest

from tests.support.backends import use_native_sim
from tests.support.project import TIMEOUT_SECONDS, forward

COS, SIN = map(forward, ["cos", "sin"])


def test_every_page_needs_tls_and_a_viewers_token(lab):
    site = lab.site_of(daemon := lab.secure("--web-listen", "127.0.0.1:0"))
    run = lab.ask("submit").expect(0).out.strip()
    trust = ssl.create_default_context(cafile=lab.data / "tls/ca.pem")

    def ask(path, token=lab.tokens["viewer"], method="GET", scheme="Basic"):
        secret = base64.b64encode(f"ann:{token}".encode()).decode() if scheme == "Basic" else token
        link = http.client.HTTPSConnection(site.netloc, context=trust, timeout=TIMEOUT_SECONDS)
        link.request(method, path, headers={"Authorization": f"{scheme} {secret}"} if token else {})
        with link.getresponse() as reply:
            return reply.status, reply.read().decode()

    # One that says nothing holds up neither the others nor the coordinator's end.
    with socket.create_connection((site.hostname, site.port)):
        for path in ("/", "/lab.json", f"/runs/{run}"):
            tokens = [
                "",
                "tcts_wrong",
                *(lab.tokens[role] for role in ("worker", "viewer", "admin")),
            ]
            assert [ask(path, token)[0] for token in tokens] == [401, 401, 403, 200, 200]
        assert run in ask("/lab.json", scheme="Bearer")[1]
        assert ask("/", method="HEAD") == (200, "")
        assert ask("/", method="POST")[0] == 405
        assert ask("/?page=x")[0] == 400
        assert ask("/nothing")[0] == 404
        assert ask("/runs/gone") == (
            404,
            'there is no run "gone"; `torchcts runs` lists those that are kept\n',
        )
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            plain = http.client.HTTPConnection(site.netloc, timeout=TIMEOUT_SECONDS)
            plain.request("GET", "/")
            plain.getresponse()

        tokens = lab.ask("tokens", "--json", role="admin").expect(0).json["tokens"]
        (viewer,) = (token["id"] for token in tokens if token["name"] == "viewer")
        lab.ask("tokens", "revoke", viewer, role="admin").expect(0)
        assert ask(f"/runs/{run}")[0] == 401
        daemon.terminate()
        assert daemon.wait(TIMEOUT_SECONDS) == 0


def test_addresses_that_are_refused(lab):
    def refusal(address):
        daemon = lab.daemon("--web-listen", address)
        assert daemon.wait(TIMEOUT_SECONDS) != 0
        return daemon.log.read_text()

    assert "TCP needs tokens; run `torchctsd init`" in refusal("tcp://127.0.0.1:0")
    assert "would send tokens in the clear" in refusal("tcp://0.0.0.0:0")
    assert "cannot use a Unix socket" in refusal(f"unix:{lab.folder}/web")
    assert lab.start("torchctsd", "init", "--data-dir", lab.data).wait() == 0
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is the port taken" in refusal(f"127.0.0.1:{taken.getsockname()[1]}")


def test_from_the_queue_to_a_failure(lab, project, page):
    library = use_native_sim(project, "")
    site = lab.site_of(lab.secure("--web-listen", "tcp://127.0.0.1:0"))
    home = f"http://ann:{lab.tokens['viewer']}@{site.netloc}/"
    first = lab.ask("submit", COS, SIN).expect(0).out.strip()
    page.open(f"{home}runs/{first}")
    assert "Not finished" in page.text(".headline .badge")
    page.open(home)
    assert page.texts("#queue a") == [first]
    assert "Queued" in page.text("#queue .badge")

    def work(name, faults):
        flags = ["--name", name, "--label", "rack=<b>2"]
        return lab.worker("sim", "", *library, *flags, TORCHCTS_SIM_FAULTS=faults)

    worker = work("old", "wrong_value:cos")
    lab.ask("fetch", first).expect(1)
    worker.terminate()
    worker.wait()
    work("new", "wrong_value:sin")
    second = lab.ask("submit", COS, SIN).expect(0).out.strip()
    lab.ask("fetch", second).expect(1)

    # It keeps up by itself.
    page.wait_for("document.querySelectorAll('#history td a').length === 2")
    assert page.texts("#history td a") == [second, first]
    assert page.texts("#queue a") == []
    assert "rack=<b>2" in page.text("#workers")
    link = page.evaluate("document.querySelector('#history td a').href")
    page.open(link)
    assert page.text("h1") == "1 case failed, from 1 cause"
    assert f"shared with run {first}" in page.text("#changes")
    assert page.texts(".changed .link") == [SIN, COS]

    def contents():
        page.click("#bugs .title")
        page.wait_for("document.querySelector('dialog').open")
        return page.texts("h1, .tiles, #causes, #map, #ulps, #not-run, #cases, #message, dialog dl")

    served = contents()
    project.torchcts("report", "--html").expect(0)
    page.open(project.artifact("*_report.html"))
    assert contents() == served

    # What was shown of the first run while it waited has not been kept.
    page.open(f"{home}runs/{first}")
    assert page.texts("#cases td button") == [COS]
    assert "no earlier run" in page.text("#changes")

    lab.worker("cpu")
    lab.run("--validation", COS).expect(0)
    page.open(home)
    assert [text[2:] for text in page.texts("#history .badge")] == [
        "Harness check",
        *["Failed"] * 2,
    ]
