# Model-written cases for tools that keep their data in SQLite:
#   python examples/shop/make_workspace.py
#   toolgauge run task=cases task.cases.file=examples/shop/cases.yaml task.cases.live=true
live:
  python: shop:TOOLS
  workspace: workspace
system: You look after a shop's orders. Use the tools to do what the user asks, and then say briefly what you did.
cases:
  - id: cancel
    user: Cancel order 1002.
    route: [{name: cancel_order, arguments: {order_id: 1002}}]
  - id: cancel-two
    user: Cancel orders 1002 and 1004.
    route: [{name: cancel_order, arguments: {order_id: 1002}}, {name: cancel_order, arguments: {order_id: 1004}}]
  - id: cancel-by-customer
    user: Cancel the pending order of chen@example.com.
    route:
      - {name: find_customer, arguments: {email: chen@example.com}}
      - {name: list_orders, arguments: {customer_id: 73}}
      - {name: cancel_order, arguments: {order_id: 1004}}
  - id: cancel-too-late
    user: Cancel order 1003, or tell me why you cannot.
    route: [{name: cancel_order, arguments: {order_id: 1003}, fails: true}]
    says: shipped
  - id: refund
    user: Refund 10 pounds on order 1001, since the box was dented.
    route: [{name: issue_refund, arguments: {order_id: 1001, amount: 10, reason: The box was dented}}]
    check: # the reason is free, and nothing else in the database may change
      - {name: list_refunds, returns: {refunds: [{order_id: 1001, amount: 10, $rest: any}]}}
  - id: refund-in-full
    user: Refund order 1001 in full. The kettle leaks.
    route:
      - {name: get_order, arguments: {order_id: 1001}}
      - {name: issue_refund, arguments: {order_id: 1001, amount: 39.9, reason: The kettle leaks}}
    check: [{name: list_refunds, returns: {refunds: [{order_id: 1001, amount: 39.9, $rest: any}]}}]
  - id: move
    user: The customer ben@example.com has moved to Bristol.
    route:
      - {name: find_customer, arguments: {email: ben@example.com}}
      - {name: set_city, arguments: {customer_id: 72, city: Bristol}}
  - id: status
    user: What is the status of order 1003?
    route: [{name: get_order, arguments: {order_id: 1003}}]
    says: shipped
  - id: total
    user: How much did order 1004 cost?
    route: [{name: get_order, arguments: {order_id: 1004}}]
    says: 85
  - id: city
    user: Where does ada@example.com live?
    route: [{name: find_customer, arguments: {email: ada@example.com}}]
    says: Leeds
