import json
from argparse import Namespace

from toolgauge.io.console import printable
from toolgauge.router import Router, load_catalog


def main(arguments: Namespace) -> None:
    router = Router(load_catalog(arguments.catalog), arguments.router)
    contract = None
    for text in [*arguments.after, arguments.text]:
        contract = router.route(text, previous=contract, web=arguments.web)
    assert contract is not None
    names = {
        "families": contract.families,
        "offered": [tool.name for tool in contract.offered],
        "required": contract.required,
    }
    if arguments.json:
        offered = [tool.schema["function"] for tool in contract.offered]
        print(json.dumps({**names, "offered": offered, "reason": contract.reason}, indent=2))
        return
    for label, values in (names | {"reason": [contract.reason]}).items():
        print(printable(f"{label + ':':<10}{', '.join(values) or '-'}"))
