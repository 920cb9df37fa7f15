"""`toolgauge route`: show what the router does with a message."""

import json
from argparse import Namespace
from collections.abc import Iterable

from toolgauge.io.console import printable
from toolgauge.router import Router, load_catalog


def _print_names(label: str, names: Iterable[str]) -> None:
    print(printable(f"{label + ':':<10}{', '.join(names) or 'none'}"))


def main(arguments: Namespace) -> None:
    """Route the earlier messages and then this one, and print the tool families and tools that it gets."""
    router = Router(load_catalog(arguments.catalog), arguments.router)
    contract = None
    for text in [*arguments.after, arguments.text]:
        contract = router.route(text, previous=contract, web=arguments.web)
    assert contract is not None
    if arguments.json:
        fields = {
            "families": contract.families,
            "offered": [tool.schema["function"] for tool in contract.offered],
            "required": contract.required,
            "reason": contract.reason,
        }
        print(json.dumps(fields, indent=2))
        return
    _print_names("families", contract.families)
    _print_names("offered", [tool.name for tool in contract.offered])
    _print_names("required", contract.required)
    _print_names("reason", [contract.reason])
