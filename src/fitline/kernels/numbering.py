"""Giving each distinct whole number a code: by direct addressing if they lie close, and otherwise by hashing."""

from __future__ import annotations

import numpy as np

from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.vector import Array, address_of, pointer, prefetch

# 2**64 over the golden ratio, as a signed number (Knuth's multiplicative hashing).
SPREAD = -0x61C8864680B583EB
AHEAD = 16
FIRST_BITS = 12


def number_keys_into(keys: Array, least: int, codes: Array, seen: Array) -> None:
    for row in range(keys.size):
        code = pointer(keys)[row] - least
        pointer(codes)[row] = code
        # Reading first keeps threads from fighting over the line.
        if not pointer(seen)[code]:
            pointer(seen)[code] = 1


@inlined
def _home(key: int, bits: int) -> int:
    return (((key ^ (key >> 32)) * SPREAD) >> (64 - bits)) & ((1 << bits) - 1)


def hash_keys_into(
    keys: Array, start: int, bits: int, table: Array, count: int, codes: Array, firsts: Array
) -> tuple[int, int]:
    # A slot is a key and then its code plus one. The loop stops early if `firsts` is full.
    slots, key_of = pointer(table), pointer(keys)
    for row in range(start, keys.size):
        prefetch(address_of(slots) + 16 * int(_home(key_of[min(row + AHEAD, keys.size - 1)], bits)))
        slot = _home(key_of[row], bits)
        while slots[2 * slot + 1] and slots[2 * slot] != key_of[row]:
            slot = (slot + 1) & ((1 << bits) - 1)
        if not slots[2 * slot + 1]:
            if count == firsts.size:
                return row, count
            slots[2 * slot], slots[2 * slot + 1], pointer(firsts)[count] = key_of[row], count + 1, row
            count += 1
        pointer(codes)[row] = slots[2 * slot + 1] - 1
    return keys.size, count


_NUMBER_KEYS_INTO, _HASH_KEYS_INTO = Kernel(number_keys_into), Kernel(hash_keys_into)


def _as_keys(values: Array) -> Array:
    keys = np.ascontiguousarray(values, np.int64).view()
    keys.flags.writeable = False  # or a kernel would be compiled for both kinds of array
    return keys


def number_keys(values: Array, least: int, codes: Array, seen: Array) -> None:
    """Write each value less `least` as its code, and mark that code as seen."""
    _NUMBER_KEYS_INTO.pick(1e-6 * len(values))(_as_keys(values), least, codes, seen)


def hash_keys(values: Array) -> tuple[Array, Array]:
    """Codes in the order in which the values are first seen, and the row where each is."""
    keys, codes, firsts = _as_keys(values), np.empty(len(values), np.int32), np.empty(0, np.int64)
    run, done, bits = _HASH_KEYS_INTO.pick(1e-5 * len(keys)), 0, FIRST_BITS
    while done < len(keys):
        table, room, count = np.zeros(2 << bits, np.int64), np.empty(1 << (bits - 1), np.int64), len(firsts)
        run(_as_keys(keys[firsts]), 0, bits, table, 0, np.empty(count, np.int32), room)
        room[:count] = firsts
        done, count = run(keys, done, bits, table, count, codes, room)
        firsts, bits = room[:count], bits + 2
    return codes, firsts
