import shutil

import pytest

# Chromium would otherwise call home.
_QUIET = ["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"]


def pytest_ignore_collect(config):
    return config.option.gpu or None


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "These tests need chromium or google-chrome on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*_QUIET, "--disable-sync", "--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    with chromium.new_context(viewport={"width": 800, "height": 628}) as context:
        yield context.new_page()
