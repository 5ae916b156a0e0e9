"""Real browsers that can reach nothing but loopback."""

import contextlib
import glob
import os
import socket
from collections.abc import Iterator

from selenium import webdriver

from .processes import ROOT, Workspace, tool, wait_for

GECKODRIVER = ROOT / ".tools/geckodriver/bin/geckodriver"


def chromium() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = tool("chromium") or "chromium"
    for flag in [
        "--headless",
        "--no-sandbox",
        "--window-size=1280,1000",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(tool("chromedriver")))


@contextlib.contextmanager
def dead_end() -> Iterator[int]:
    """A port that refuses every connection. As a proxy, it keeps a browser from all other hosts."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextlib.contextmanager
def firefox() -> Iterator[webdriver.Remote]:
    options = webdriver.FirefoxOptions()
    options.binary_location = tool("firefox-esr") or "firefox"
    options.add_argument("--headless")
    with dead_end() as port:
        preferences: dict[str, str | int | bool] = {
            "network.proxy.type": 1,
            "network.proxy.http": "127.0.0.1",
            "network.proxy.http_port": port,
            "network.proxy.ssl": "127.0.0.1",
            "network.proxy.ssl_port": port,
            "network.proxy.allow_bypass": False,
            "network.proxy.failover_direct": False,
            "network.dns.disabled": True,
            # Spare processes only cost time here.
            "dom.ipc.processPrelaunch.enabled": False,
        }
        for name, value in preferences.items():
            options.set_preference(name, value)
        with webdriver.Firefox(options, webdriver.FirefoxService(str(GECKODRIVER))) as browser:
            yield browser


@contextlib.contextmanager
def webkit() -> Iterator[webdriver.Remote]:
    """WebKitGTK, Safari's engine. It has no headless mode, so it gets a display of its own."""
    options = webdriver.WebKitGTKOptions()
    options.binary_location = glob.glob("/usr/lib/*/webkit2gtk-4.*/MiniBrowser")[0]
    options.add_argument("--automation")
    with Workspace() as workspace, dead_end() as port:
        screen = workspace.start("Xvfb", "-displayfd", 1, "-nolisten", "tcp")
        wait_for("a display", lambda: any(line.isdigit() for line in screen.output.splitlines()))
        environment = {
            "DISPLAY": ":" + next(line for line in screen.output.splitlines() if line.isdigit()),
            "HOME": os.fspath(workspace.path),
            "WEBKIT_DISABLE_COMPOSITING_MODE": "1",
            "NO_AT_BRIDGE": "1",
        }
        proxy = f"127.0.0.1:{port}"
        options.set_capability(
            "proxy", {"proxyType": "manual", "httpProxy": proxy, "sslProxy": proxy, "noProxy": ["127.0.0.1"]}
        )
        service = webdriver.WebKitGTKService(tool("WebKitWebDriver") or "WebKitWebDriver", env=os.environ | environment)
        with webdriver.WebKitGTK(options, service) as browser:
            yield browser
