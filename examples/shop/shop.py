"""The tools of a small shop, whose data is in shop.db in the folder that they start in."""

import sqlite3
from contextlib import closing
from typing import Annotated


def reads(function):
    function.read_only = True
    return function


def _run(sql: str, *values: object) -> list[dict]:
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql, values)]


@reads
def find_customer(email: str) -> dict:
    """Look a customer up by email."""
    found = _run("select * from customers where email = ?", email.lower())
    if not found:
        raise ValueError(f"No customer has the email {email}.")
    return found[0]


@reads
def list_orders(customer_id: int) -> dict:
    """List a customer's orders."""
    return {"orders": _run("select * from orders where customer_id = ?", customer_id)}


@reads
def get_order(order_id: int) -> dict:
    """Get one order, with its item, total and status."""
    found = _run("select * from orders where id = ?", order_id)
    if not found:
        raise ValueError(f"There is no order {order_id}.")
    return found[0]


@reads
def list_refunds() -> dict:
    """List the refunds that were issued."""
    return {"refunds": _run("select * from refunds")}


def cancel_order(order_id: int) -> str:
    """Cancel an order that is still pending."""
    if (status := get_order(order_id)["status"]) != "pending":
        raise ValueError(f"Order {order_id} is {status}, so it cannot be cancelled.")
    _run("update orders set status = 'cancelled' where id = ?", order_id)
    return f"Order {order_id} is cancelled."


def issue_refund(order_id: int, amount: Annotated[float, "In pounds."], reason: str) -> str:
    """Refund a part or all of an order."""
    get_order(order_id)
    _run("insert into refunds (order_id, amount, reason) values (?, ?, ?)", order_id, amount, reason)
    return f"Refunded {amount:.2f} on order {order_id}."


def set_city(customer_id: int, city: str) -> str:
    """Change the city of a customer."""
    if not _run("update customers set city = ? where id = ? returning id", city.title(), customer_id):
        raise ValueError(f"There is no customer {customer_id}. Find the id with find_customer.")
    return "The city is changed."


TOOLS = [find_customer, list_orders, get_order, list_refunds, cancel_order, issue_refund, set_city]
