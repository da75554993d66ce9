"""Who holds a prompt, by this deployment's catalogue."""

from chatpurge.catalogue import exposure
from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.core import validate
from chatpurge.ledger import accounts
from chatpurge.operations.call import Call
from chatpurge.operations.roles import STAFF, operation


@operation(*STAFF)
def get_exposure(
    call: Call, provider: str, model: str | None, region: str | None, store: bool, account_id: str | None
) -> exposure.Report:
    catalogue = Catalogue(call.pipeline.settings.catalogue)
    report = exposure.describe(catalogue, provider, model=model, region=region, store=store)
    if account_id is not None:
        call.known_account(validate.identifier("account_id", account_id))
        days = accounts.read(call.stores, account_id).days
        report.account, report.own_copies = account_id, exposure.own_copies(call.stores.config, days)
    return report
