"""Who holds a prompt, by this deployment's catalogue."""

from chatpurge.catalogue import exposure
from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.core import validate
from chatpurge.evidence import own_copies
from chatpurge.operations.call import Call
from chatpurge.operations.roles import STAFF, operation


@operation(*STAFF)
def get_exposure(
    call: Call,
    provider: str,
    model: str | None = None,
    region: str | None = None,
    store: bool = True,
    account_id: str | None = None,
) -> exposure.Report:
    catalogue = Catalogue(call.pipeline.settings.catalogue)
    report = exposure.describe(catalogue, provider, model=model, region=region, store=store)
    if account_id is not None:
        call.known_account(validate.identifier("account_id", account_id))
        report.account, report.own_copies = account_id, list(own_copies.of(call.pipeline, account_id))
    return report
