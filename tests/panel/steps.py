"""What a person does in the browser."""


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=isinstance(name, str)).first.click()


def press(page, name):
    with page.expect_navigation() as navigation:
        page.get_by_role("button", name=name, exact=True).first.click()
    return navigation.value


def enter(page, link, section):
    page.goto(link())
    follow(page, section)


def choose_project(page, name):
    page.locator(".menu summary").click()
    with page.expect_navigation():
        page.locator(".menu a", has_text=name).first.click()


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")
