"""Drives headless Chromium by its DevTools protocol, over a pipe."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from tests.support.processes import wait_until

# Only a guard against a hang.
TIMEOUT_SECONDS = 120

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    # Its sandbox cannot start as root or in most containers, and it opens only our own pages.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-extensions",
    "--hide-scrollbars",
    "--no-first-run",
    # It reaches nothing but loopback.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowRight": 39, "ArrowDown": 40, "/": 191}


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


class Browser:
    def __init__(self) -> None:
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.log = Path(self.profile.name, "log")
        command = [find_chromium(), *FLAGS, f"--user-data-dir={self.profile.name}"]
        with self.log.open("w") as log:
            # It reads descriptor 3, and writes 4.
            self.process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "LD_PRELOAD": ""},  # It hangs with a sanitizer's library.
                start_new_session=True,
            )
        self.unread = b""
        self.calls = 0
        self.events: list[dict[str, Any]] = []

    def __enter__(self) -> Browser:
        return self

    def __exit__(self, *_: object) -> None:
        with self.process, contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.profile.cleanup()

    def _receive(self) -> dict[str, Any]:
        while b"\0" not in self.unread:
            ready = select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0]
            more = os.read(self.process.stdout.fileno(), 1 << 20) if ready else b""
            assert more, f"Chromium does not answer:\n{self.log.read_text()[-2000:]}"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def call(self, method: str, session: str | None = None, **params: Any) -> dict[str, Any]:
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params}
        if session:
            message["sessionId"] = session
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self._receive()).get("id") != self.calls:
            self.events.append(reply)
        assert "error" not in reply, f"{method}: {reply['error']}"
        return reply["result"]


class Page:
    """A tab. Clicks and keys are real input, which goes to whatever is on top or has the focus."""

    def __init__(self, browser: Browser, width: int = 1280, height: int = 900) -> None:
        self.browser = browser
        self.target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        attached = browser.call("Target.attachToTarget", targetId=self.target, flatten=True)
        self.session = attached["sessionId"]
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(width, height)

    def __enter__(self) -> Page:
        return self

    def __exit__(self, *_: object) -> None:
        self.browser.call("Target.closeTarget", targetId=self.target)

    def call(self, method: str, **params: Any) -> dict[str, Any]:
        return self.browser.call(method, self.session, **params)

    def events(self, method: str) -> list[dict[str, Any]]:
        mine = (self.session, method)
        return [
            e["params"] for e in self.browser.events if (e.get("sessionId"), e["method"]) == mine
        ]

    def complaints(self) -> list[Any]:
        self.evaluate("0")  # Whatever happened before it has then been told.
        logged = [event["entry"] for event in self.events("Log.entryAdded")]
        errors = [entry for entry in logged if entry["level"] == "error"]
        return errors + self.events("Runtime.exceptionThrown")

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def prefer(self, scheme: str) -> None:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)

    def open(self, place: Path | str) -> None:
        """Returns once one of our pages is drawn."""
        self.evaluate("delete document.documentElement.dataset.state")
        url = place.resolve().as_uri() if isinstance(place, Path) else place
        assert "errorText" not in (reply := self.call("Page.navigate", url=url)), reply
        self.settle()

    def settle(self) -> None:
        state = self.wait_for("document.documentElement?.dataset.state")
        assert state == "ready", self.complaints()

    def evaluate(self, expression: str) -> Any:
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply["exceptionDetails"]
        return reply["result"].get("value")

    def wait_for(self, expression: str) -> Any:
        wait_until(lambda: self.evaluate(expression), expression, TIMEOUT_SECONDS)
        return self.evaluate(expression)

    def texts(self, selector: str) -> list[str]:
        return self.evaluate(f"{_all(selector)}.map((element) => element.textContent)")

    def text(self, selector: str) -> str:
        (text,) = self.texts(selector)
        return text

    def click(self, selector: str, text: str = "") -> None:
        """The first match that has `text` in it, or in its title."""
        x, y = self.evaluate(f"""{{
            const element = {_all(selector)}.find(
                (one) => (one.textContent + one.title).includes({json.dumps(text)}));
            element.scrollIntoView({{block: "center"}});
            const box = element.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2]
        }}""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys: str) -> None:
        for key in keys:
            known = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key]}
            text = {"Enter": "\r", "/": "/"}.get(key, "")
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **known)
            self.call("Input.dispatchKeyEvent", type="keyUp", **known)

    def type(self, text: str) -> None:
        self.call("Input.insertText", text=text)

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


def _all(selector: str) -> str:
    return f"[...document.querySelectorAll({json.dumps(selector)})]"
