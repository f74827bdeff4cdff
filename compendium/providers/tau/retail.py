"""A shop's customer service."""

from __future__ import annotations

import ast
import operator
from collections import Counter
from collections.abc import Callable
from typing import Any

from compendium.providers.tau.database import Database, Record
from compendium.providers.toolbox import tool

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def _value(node: Any) -> float:
    if isinstance(node, ast.BinOp):
        return float(_OPERATORS[type(node.op)](_value(node.left), _value(node.right)))
    if isinstance(node, ast.UnaryOp):
        return {ast.USub: -1, ast.UAdd: 1}[type(node.op)] * _value(node.operand)
    return float(node.value + 0)


def _charge(method: Record, amount: float) -> None:
    if method["source"] == "gift_card":
        method["balance"] = round(method["balance"] - amount, 2)


def _check_balance(method: Record, amount: float) -> None:
    if method["source"] == "gift_card" and method["balance"] < amount:
        raise ValueError("The gift card's balance is too low")


def _entry(amount: float, method: str, kind: str) -> Record:
    return {"transaction_type": kind, "amount": amount, "payment_method_id": method}


def _items(order: Record, ids: list[Any]) -> list[Record]:
    if not ids or Counter(map(str, ids)) - Counter(item["item_id"] for item in order["items"]):
        raise ValueError("Some item is not in the order")
    left = list(order["items"])
    return [left.pop([item["item_id"] for item in left].index(str(id))) for id in ids]


class Retail(Database):
    tables = ("products", "users", "orders")

    def _order(self, id: str, *statuses: str) -> Record:
        if (order := self.record("orders", id))["status"] not in statuses:
            raise ValueError(f"The order is {order['status']}, and must be {statuses[0]}")
        return order

    def _method(self, order: Record, id: str) -> Record:
        method: Record | None = self.record("users", order["user_id"])["payment_methods"].get(id)
        if method is None:
            raise ValueError("Payment method not found")
        return method

    def _user(self, fits: Callable[[Record], bool]) -> str:
        for id in (id for id, user in self.records("users").items() if fits(user)):
            return id
        raise ValueError("User not found")

    def _swaps(self, order: Record, old: list[Any], new: list[Any]) -> tuple[list[tuple[Record, Record]], float]:
        """Each item with what replaces it, and how much more those cost."""
        if len(old) != len(new):
            raise ValueError("There must be as many new items as old ones")
        swaps = []
        for item, id in zip(_items(order, old), map(str, new), strict=True):
            variant = self.record("products", item["product_id"])["variants"].get(id)
            if not variant or not variant["available"]:
                raise ValueError(f"The new item {id} is not an available one of the same product")
            swaps.append((item, variant))
        return swaps, round(sum(variant["price"] - item["price"] for item, variant in swaps), 2)

    @tool
    def calculate(self, expression: str) -> str:
        """Work out a sum of numbers, brackets and + - * /, to two decimal places."""
        try:
            return str(round(_value(ast.parse(expression.strip(), mode="eval").body), 2))
        except (SyntaxError, LookupError, AttributeError, TypeError, ArithmeticError, RecursionError, MemoryError):
            raise ValueError("That is not a sum that can be worked out") from None

    @tool
    def find_user_id_by_email(self, email: str) -> str:
        """Find a user's id by email address."""
        return self._user(lambda user: user["email"].lower() == email.lower())

    @tool
    def find_user_id_by_name_zip(self, first_name: str, last_name: str, zip: str) -> str:
        """Find a user's id by name and zip code. Use it only if their email address does not find them."""
        wanted = first_name.lower(), last_name.lower(), zip
        return self._user(
            lambda user: (
                (user["name"]["first_name"].lower(), user["name"]["last_name"].lower(), user["address"]["zip"])
                == wanted
            )
        )

    @tool
    def get_user_details(self, user_id: str) -> Record:
        """Read a user's profile, with the ids of their orders."""
        return self.record("users", user_id)

    @tool
    def get_order_details(self, order_id: str) -> Record:
        """Read an order. Its id starts with #, as in #W0000000."""
        return self.record("orders", order_id)

    @tool
    def get_product_details(self, product_id: str) -> Record:
        """Read a product and its items. A product's id is not an item's."""
        return self.record("products", product_id)

    @tool
    def get_item_details(self, item_id: str) -> Record:
        """Read one item of a product."""
        for product in self.records("products").values():
            if item_id in product["variants"]:
                return dict(product["variants"][item_id])
        raise ValueError("Item not found")

    @tool
    def list_all_product_types(self) -> dict[str, str]:
        """List each product's name and id."""
        return dict(sorted((product["name"], id) for id, product in self.records("products").items()))

    @tool
    def cancel_pending_order(self, order_id: str, reason: str) -> Record:
        """Cancel a pending order and refund it. The reason is 'no longer needed' or 'ordered by mistake'."""
        order = self._order(order_id, "pending")
        if reason not in ("no longer needed", "ordered by mistake"):
            raise ValueError("That is not a valid reason")
        for paid in list(order["payment_history"]):
            _charge(self._method(order, paid["payment_method_id"]), -paid["amount"])
            order["payment_history"].append(_entry(paid["amount"], paid["payment_method_id"], "refund"))
        order |= {"status": "cancelled", "cancel_reason": reason}
        return order

    @tool
    def exchange_delivered_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> Record:
        """Exchange items of a delivered order, each for the new one at its place. Possible once for an order."""
        order = self._order(order_id, "delivered")
        _, more = self._swaps(order, item_ids, new_item_ids)
        _check_balance(self._method(order, payment_method_id), more)
        order |= {"status": "exchange requested", "exchange_price_difference": more}
        order |= {"exchange_items": sorted(map(str, item_ids)), "exchange_new_items": sorted(map(str, new_item_ids))}
        order["exchange_payment_method_id"] = payment_method_id
        return order

    @tool
    def return_delivered_order_items(self, order_id: str, item_ids: list[str], payment_method_id: str) -> Record:
        """Return items of a delivered order. The refund goes to the original payment method or to a gift card."""
        order = self._order(order_id, "delivered")
        is_original = payment_method_id == order["payment_history"][0]["payment_method_id"]
        if self._method(order, payment_method_id)["source"] != "gift_card" and not is_original:
            raise ValueError("The refund must go to the original payment method or to a gift card")
        order |= {"return_items": sorted(item["item_id"] for item in _items(order, item_ids))}
        order |= {"status": "return requested", "return_payment_method_id": payment_method_id}
        return order

    @tool
    def modify_pending_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> Record:
        """Change items of a pending order, each to the new item at its place. It can be done once for an order."""
        order = self._order(order_id, "pending")
        (swaps, more), method = self._swaps(order, item_ids, new_item_ids), self._method(order, payment_method_id)
        if any(item["item_id"] == variant["item_id"] for item, variant in swaps):
            raise ValueError("A new item must differ from the old one")
        _check_balance(method, more)
        _charge(method, more)
        for item, variant in swaps:
            item |= {name: variant[name] for name in ("item_id", "price", "options")}
        order["payment_history"].append(_entry(abs(more), payment_method_id, "payment" if more > 0 else "refund"))
        order["status"] = "pending (item modified)"
        return order

    @tool
    def modify_pending_order_payment(self, order_id: str, payment_method_id: str) -> Record:
        """Pay for a pending order with another method, and refund the first."""
        order = self._order(order_id, "pending", "pending (item modified)")
        method, (paid, *others) = self._method(order, payment_method_id), order["payment_history"]
        if others or paid["payment_method_id"] == payment_method_id:
            raise ValueError("The order must have exactly one payment, made with another method")
        _check_balance(method, paid["amount"])
        _charge(self._method(order, paid["payment_method_id"]), -paid["amount"])
        _charge(method, paid["amount"])
        order["payment_history"].append(_entry(paid["amount"], payment_method_id, "payment"))
        order["payment_history"].append(_entry(paid["amount"], paid["payment_method_id"], "refund"))
        return order

    @tool
    def modify_pending_order_address(
        self, order_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
    ) -> Record:
        """Change where a pending order goes. address2 may be empty, state is like CA, and country like USA."""
        order = self._order(order_id, "pending", "pending (item modified)")
        order["address"] = _address(address1, address2, city, state, country, zip)
        return order

    @tool
    def modify_user_address(
        self, user_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
    ) -> Record:
        """Change a user's default address. address2 may be empty, state is like CA, and country like USA."""
        (user := self.record("users", user_id))["address"] = _address(address1, address2, city, state, country, zip)
        return user


def _address(*parts: str) -> Record:
    return dict(zip(("address1", "address2", "city", "state", "country", "zip"), parts, strict=True))
