"""Exact arithmetic on quotients of polynomials, over the rationals with square roots and i.

Square roots of different primes are independent, so two expressions are equal exactly when their normal forms are. What
is outside this field, or too large, raises `NotExact` quickly.
"""

from __future__ import annotations

import math
from fractions import Fraction

from compendium.grading.maths.notation import NotMath
from compendium.grading.maths.parser import Node

Monomial = tuple[tuple[str, int], ...]
Polynomial = dict[Monomial, Fraction]
Value = tuple[Polynomial, Polynomial]
"""A numerator and a denominator."""

_ONE: Polynomial = {(): Fraction(1)}
_STEPS = 3_000
_BITS = 13_000
_LARGEST_RADICAND = 10**9
_ROUNDINGS = {"abs": abs, "floor": math.floor, "ceiling": math.ceil}


class NotExact(Exception):
    pass


def _constant(value: Fraction | int) -> Value:
    return ({(): Fraction(value)} if value else {}), _ONE


def _plus(left: Polynomial, right: Polynomial, sign: int = 1) -> Polynomial:
    total = dict(left)
    for monomial, coefficient in right.items():
        total[monomial] = total.get(monomial, 0) + sign * coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def _multiple(left: Polynomial, right: Polynomial) -> Fraction | None:
    """The number that `right` is multiplied by to give `left`."""
    if not left or left.keys() != right.keys():
        return None
    ratios = {coefficient / right[monomial] for monomial, coefficient in left.items()}
    return ratios.pop() if len(ratios) == 1 else None


def _rational(value: Value) -> Fraction:
    ratio = _multiple(*value) if value[0] else Fraction(0)
    if ratio is None:
        raise NotExact
    return ratio


def _square_root(value: Fraction) -> Value:
    radicand, outside, inside = abs(value.numerator) * value.denominator, 1, [("i", 1)] * (value < 0)
    if math.isqrt(radicand) ** 2 == radicand:
        radicand, outside = 1, math.isqrt(radicand)
    if radicand > _LARGEST_RADICAND:
        raise NotExact
    prime = 2
    while radicand > 1:
        prime, count = radicand if prime * prime > radicand else prime, 0
        while radicand % prime == 0:
            radicand, count = radicand // prime, count + 1
        outside *= prime ** (count // 2)
        inside += [(f"√{prime}", 1)] * (count % 2)
        prime += 1
    return ({tuple(sorted(inside)): Fraction(outside, value.denominator)} if outside else {}), _ONE


class Exact:
    """One comparison's arithmetic, with a budget for all of it."""

    def __init__(self) -> None:
        self.steps = _STEPS

    def _spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise NotExact

    def _times(self, left: Polynomial, right: Polynomial) -> Polynomial:
        if left is _ONE or right is _ONE:
            return right if left is _ONE else left
        self._spend(len(left) * len(right))
        total: Polynomial = {}
        for first, a in left.items():
            for second, b in right.items():
                powers, coefficient = dict(first), a * b
                for name, power in second:
                    powers[name] = powers.get(name, 0) + power
                    if powers[name] == 2 and (name == "i" or name[0] == "√"):
                        coefficient *= -1 if name == "i" else int(name[1:])
                        del powers[name]
                monomial = tuple(sorted(powers.items()))
                total[monomial] = coefficient = total.get(monomial, 0) + coefficient
                if coefficient.numerator.bit_length() + coefficient.denominator.bit_length() > _BITS:
                    raise NotExact
        return _plus(total, {})

    def _product(self, left: Value, right: Value) -> Value:
        return self._times(left[0], right[0]), self._times(left[1], right[1])

    def _sum(self, left: Value, right: Value, sign: int = 1) -> Value:
        self._spend(len(left[0]) // 8)
        top = _plus(self._times(left[0], right[1]), self._times(right[0], left[1]), sign)
        return top, self._times(left[1], right[1])

    def _power(self, base: Value, exponent: Fraction) -> Value:
        if exponent.denominator == 2:
            self._spend(100)
            base, exponent = _square_root(_rational(base)), exponent * 2
        if exponent.denominator != 1 or abs(exponent) > _BITS:
            raise NotExact
        if exponent <= 0 and not base[0]:
            raise NotMath("undefined")
        result, base = (_ONE, _ONE), base[::-1] if exponent < 0 else base
        for bit in f"{abs(exponent.numerator):b}":
            result = self._product(result, result)
            result = self._product(result, base) if bit == "1" else result
        return result

    def _call(self, name: str, values: list[Value]) -> Value:
        if name == "root" and _rational(values[1]) == 2:
            return self._power(values[0], Fraction(1, 2))
        numbers = [_rational(value) for value in values]
        if name in _ROUNDINGS:
            return _constant(_ROUNDINGS[name](numbers[0]))  # type: ignore[operator]
        if name in ("factorial", "binomial") and all(n.denominator == 1 and 0 <= n <= 1000 for n in numbers):
            return _constant((math.factorial if name == "factorial" else math.comb)(*map(int, numbers)))
        raise NotExact

    def value(self, node: Node) -> Value:
        self._spend(1)
        kind = node[0]
        if kind == "num":
            return _constant(node[1])
        if kind == "sym":
            return {((node[1], 1),): Fraction(1)}, _ONE
        if kind == "pow":
            return self._power(self.value(node[1]), _rational(self.value(node[2])))
        if kind == "call":
            return self._call(node[1], [self.value(argument) for argument in node[2:]])
        if kind == "latex":
            raise NotExact
        if kind not in ("add", "mul"):
            raise NotMath("not_math")
        total = self.value(node[1])
        for part in node[2:]:
            total = (self._sum if kind == "add" else self._product)(total, self.value(part))
        return total

    def rational(self, node: Node) -> Fraction:
        return _rational(self.value(node))

    def equal(self, left: Node, right: Node) -> bool:
        return not self._sum(self.value(left), self.value(right), -1)[0]

    def same_zeros(self, left: Node, right: Node, keep_sign: bool) -> bool:
        """Whether `left = 0` and `right = 0` say the same or, with `keep_sign`, `left < 0` and `right < 0`."""
        (top, bottom), (other_top, other_bottom) = self.value(left), self.value(right)
        ratio = _multiple(self._times(top, other_bottom), self._times(other_top, bottom))
        if ratio is not None:
            return ratio > 0 or not keep_sign
        # Only linear forms with rational coefficients are sure to differ when they are not multiples.
        for monomial in (*top, *other_top):
            if len(monomial) > 1 or any(power > 1 or name[0] in "√iπe" for name, power in monomial):
                raise NotExact
        if list(bottom) != [()] or list(other_bottom) != [()]:
            raise NotExact
        return False
