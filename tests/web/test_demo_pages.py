from chatpurge.cli import demo_pages
from chatpurge.local import sample_provider
from chatpurge.operations.call import Call, Principal, Service
from chatpurge.operations.client import Client
from tests.web.client import Pages
from tests.world import OPERATOR


def test_the_demo_leaves_a_hold_and_a_failing_purge_and_prints_two_links_that_work(make_world, capsys):
    with sample_provider.serving() as connection:
        world = make_world(web=True, connections={demo_pages.CONNECTION: connection})
        world.admin.client("secretsmanager").create_secret(Name=sample_provider.SECRET, SecretString="sample")
        service = Service(world.pipeline, lambda: None, lambda: None)
        client = Client(
            lambda operation, **given: operation(Call(service, Principal("operator", OPERATOR)), **given)
        )
        demo_pages.fill(world.deployment, client)
        world.first_pass()
    outcomes = [world.receipt("globex", chat_id=one)["copies"][0]["outcome"] for one in ("c-1", "c-3")]
    assert outcomes == ["pending", "deleted"]
    assert world.receipt("northwind", chat_id="c-2")["waiting_on"] == "hold"
    with world.gateway():
        demo_pages.print_links(world.deployment, client)
    links = [word for word in capsys.readouterr().out.split() if word.startswith("http")]
    for link, said in zip(links, ("northwind", "The provider refuses to delete these copies"), strict=True):
        visitor = Pages(world).stranger()
        visitor.get(link)
        assert said in visitor.submit("sign-in").text
