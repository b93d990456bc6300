import pytest
from mcp import MCPError, types

from tests.support import eventually, fact


def text_of(agent, uri):
    return agent.request("read_resource", uri).contents[0].text


def test_pages_list_every_file_once(home, agent):
    for number in range(250):
        home.write(f"digest/笔记 {number}.md", f"Note {number}")
    home.write_facts(fact("One"))
    uris, cursor = [], None
    while (page := agent.request("list_resources", cursor=cursor)).next_cursor:
        uris, cursor = uris + [each.uri for each in page.resources], page.next_cursor
    uris += [each.uri for each in page.resources]
    assert cursor
    assert len(uris) == len(set(uris)) == 253
    assert text_of(agent, uris[-1]).startswith("Note ")


def test_another_projects_notes_are_neither_listed_nor_read(home, agent):
    home.write("digest/theirs.md", f"---\nproject: {home.add_project('other')}\n---\nTheirs")
    assert [each.uri for each in agent.request("list_resources").resources] == ["memory://brief", "memory://status"]
    with pytest.raises(MCPError, match="another project"):
        text_of(agent, "memory://notes/digest/theirs.md")


def test_templates_complete_and_read(home, agent):
    home.write("digest/wiki/cache.md", "Carts")
    home.write_facts(fact("A cart fact"))
    for template, typed in zip(
        agent.request("list_resource_templates").resource_templates, ("cach", "user/"), strict=True
    ):
        prefix, _, name = template.uri_template.rstrip("}").partition("{+")
        reference = types.ResourceTemplateReference(uri=template.uri_template)
        (value,) = agent.request("complete", reference, {"name": name, "value": typed}).completion.values
        assert "cart" in text_of(agent, prefix + value).lower()


@pytest.mark.parametrize("ending", ["\n", " "])
def test_a_long_file_says_where_it_goes_on(home, agent, ending):
    text = "".join(f"Line {number}{ending}" for number in range(5000))
    home.write("digest/long.md", text)
    parts, uri = [], "memory://notes/digest/long.md"
    while uri:
        first, *rest = agent.request("read_resource", uri).contents
        parts.append(first.text)
        uri = rest and rest[0].text.split()[-1]
    assert len(parts) > 1
    assert "".join(parts) == text


@pytest.mark.parametrize(
    "path", ["notes/digest/none.md", "notes/%2e%2e/secret.md", "notes/digest/out.md", "facts/user/../x", "x"]
)
def test_nothing_outside_the_stores_can_be_read(home, agent, path):
    secret = home.write(home.dsh / "secret.md", "secret")
    home.write("digest/a.md", "a").with_name("out.md").symlink_to(secret)
    with pytest.raises(MCPError) as refusal:
        text_of(agent, f"memory://{path}")
    assert refusal.value.code == types.INVALID_PARAMS


@pytest.mark.filterwarnings("ignore:.*deprecated", "ignore::mcp.MCPDeprecationWarning")
def test_a_legacy_client_hears_of_changes(home, connect):
    heard = []

    async def listen(message):
        heard.append((message.method, getattr(message.params, "uri", None)))

    agent = connect(mode="legacy", message_handler=listen)
    assert agent.client.server_capabilities.resources.list_changed
    agent.request("subscribe_resource", "memory://brief")
    home.write_facts(fact("A rule from an editor", type="rules"))
    expected = {("notifications/resources/updated", "memory://brief"), ("notifications/resources/list_changed", None)}
    eventually(lambda: set(heard) == expected)


def test_a_modern_client_hears_of_changes(home, agent):
    uri = "memory://notes/digest/a.md"
    home.write("digest/a.md", "Before")

    async def next_event():
        async with agent.client.listen(resource_subscriptions=[uri]) as events:
            home.write("digest/a.md", "After an edit")
            return await anext(events)

    assert agent.portal.start_task_soon(next_event).result(30).uri == uri


@pytest.mark.parametrize("name", ["start", "offset"])
def test_a_place_that_is_no_usable_number_is_refused(home, agent, name):
    home.write("digest/a.md", "a")
    with pytest.raises(MCPError, match="digits") as refusal:
        text_of(agent, f"memory://notes/digest/a.md?{name}={'9' * 5000}")
    assert refusal.value.code == types.INVALID_PARAMS
