"""A real browser that can reach nothing but loopback."""

from selenium import webdriver

from .processes import tool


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
