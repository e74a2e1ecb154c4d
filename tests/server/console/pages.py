"""Working the console's pages."""

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync", "--no-first-run"]
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


def write(page, text):
    page.locator(".composer textarea").fill(text)
    page.keyboard.press("Enter")


def said(page, role="agent"):
    return page.locator(f"article[data-role={role}] .text").last


def click(page, name, role="button"):
    page.get_by_role(role, name=name).first.click()


def path_taken(page):
    return page.get_by_role("img", name="Path taken")


def region(page, name):
    return page.get_by_role("region", name=name)
