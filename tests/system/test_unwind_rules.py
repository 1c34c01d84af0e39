"""The indexer's rules agree with readelf's reading of the same tables."""

import re

import pytest

from harness import run, workload
from harness.indexes import (
    REGISTERS,
    SAVED,
    SLOT_UNKNOWN,
    Rules,
    readelf_rows,
    without_section_headers,
)

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
STOCK_FILES = [
    f"{LIBRARIES}/libc.so.6",
    f"{LIBRARIES}/ld-linux-x86-64.so.2",
    f"{LIBRARIES}/libcrypto.so.3",
    f"{LIBRARIES}/libstdc++.so.6",
    f"{LIBRARIES}/libsqlite3.so.0",
    "/usr/bin/python3",
    "/usr/bin/redis-server",
]
EXPRESSION_KINDS = {"deref", "deref_indexed", "plt", "signal"}


def expected_slot(cell):
    if cell in ("u", "s"):
        return 0
    offset = re.fullmatch(r"c-(\d+)", cell)
    return int(offset[1]) // 8 if offset and int(offset[1]) < 8 * 254 else SLOT_UNKNOWN


def cfa_text(rule):
    return f"{REGISTERS[rule.cfa_register]}{rule.cfa_offset:+}"


def agrees(row, rule):
    return_address = row.cells.get("ra", "u")
    if return_address == "u":
        return rule.kind == "root"
    if rule.kind == "signal":
        return row.cfa == return_address == "exp"
    if rule.kind == "unsupported":  # Right only for setcontext and its kin.
        return row.cells.get("rsp", "u") != "u" or return_address.startswith("c+")
    if row.cells.get("rsp", "u") != "u":  # longjmp
        return (row.cells["rsp"], return_address) == (
            f"r{rule.cfa_register}",
            f"r{rule.aux_register}",
        )
    if row.cfa == "exp":
        same_cfa = rule.kind in EXPRESSION_KINDS
    else:
        same_cfa = rule.kind in ("offset", "ra_register") and row.cfa == cfa_text(rule)
    place = f"r{rule.aux_register}" if rule.kind == "ra_register" else "c-8"
    cells = [row.cells.get(register, "u") for register in SAVED]
    same_slots = all(
        slot >= 254 if cell == "exp" else slot == expected_slot(cell)
        for cell, slot in zip(cells, rule.saved)
    )
    return same_cfa and same_slots and return_address == place


def disagreements(rows, rules):
    return [
        (hex(address), row, rules.at(address))
        for row in rows
        for address in (row.start, row.end - 1)
        if not agrees(row, rules.at(address))
    ]


@pytest.mark.parametrize("path", STOCK_FILES)
def test_every_rule_of_a_stock_file_agrees_with_readelf(path):
    rows = readelf_rows(path)
    assert len(rows) > 1000
    assert disagreements(rows, Rules(path))[:5] == []


def test_the_rules_of_another_file_disagree():
    assert len(disagreements(readelf_rows(STOCK_FILES[1]), Rules(STOCK_FILES[0]))) > 1000


def test_every_expression_agrees_with_readelf():
    path = f"{LIBRARIES}/libcrypto.so.3"
    rules = Rules(path)
    listing = run("readelf", "--debug-dump=frames,no-follow-links", path).stdout
    address, kinds = 0, []
    for line in listing.splitlines():
        if place := re.search(r"(?:pc=|advance_loc\d?: \d+ to )(\w+)", line):
            address = int(place[1], 16)
        if "DW_CFA_def_cfa_expression" not in line:
            continue
        rule = rules.at(address)
        base = f"DW_OP_breg{rule.cfa_register} ({REGISTERS[rule.cfa_register]}): {rule.cfa_offset}"
        tail = f"DW_OP_deref; DW_OP_plus_uconst: {rule.addend})"
        index = f"DW_OP_breg{rule.aux_register} ({REGISTERS[rule.aux_register]}): 0"
        threshold = f"DW_OP_lit15; DW_OP_and; DW_OP_lit{rule.addend};"
        assert {
            "deref": f"({base}; {tail}",
            "deref_indexed": f"({base}; {index}; DW_OP_lit8; DW_OP_mul; DW_OP_plus; {tail}",
            "plt": f"({base}; DW_OP_breg16 (rip): 0; {threshold}",
        }[rule.kind] in line
        kinds.append(rule.kind)
    assert set(kinds) == {"deref", "deref_indexed", "plt"}


def test_rules_are_found_without_section_headers(workdir):
    program = workload("spin")
    without_section_headers(program, "bare")
    assert disagreements(readelf_rows(program), Rules(workdir / "bare")) == []


@pytest.mark.parametrize(
    "path", [f"{LIBRARIES}/libsqlite3.so.0", f"{LIBRARIES}/liblzma.so.5", "/usr/bin/xz"]
)
def test_rules_derived_from_code_match_the_tables_that_were_removed(path, workdir):
    rows = [row for row in readelf_rows(path) if row.cfa != "exp"]
    with open(path, "rb") as original:
        (workdir / "bare").write_bytes(original.read())
    run("objcopy", "-R", ".eh_frame", "-R", ".eh_frame_hdr", "bare")
    assert readelf_rows("bare") == []

    rules = Rules("bare")
    derived = [(row, rules.at(row.start)) for row in rows if rules.at(row.start).kind != "none"]
    wrong = [
        (hex(row.start), row, rule)
        for row, rule in derived
        if rule.kind != "root" and row.cfa != cfa_text(rule)
    ]
    assert wrong[:5] == []
    assert len(derived) > 0.95 * len(rows)
