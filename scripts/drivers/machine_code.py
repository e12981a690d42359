"""Finds the main loop in a compiler's listing, and the share of multiply-adds in its arithmetic.

The counts are static: both sides of a branch count, and nothing is weighted by its cost.
"""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Syntax:
    """Patterns for the lines of one instruction set. The first two capture a label."""

    label: str
    jump: str
    # An instruction after which the next one never runs.
    end: str
    # These two may match more than once in a line.
    arithmetic: str
    multiply_add: str


AMD = Syntax(
    label=r"^\.?(L?BB[\d_]+)\b",
    jump=r"\bs_c?branch\w* (?:block:|\.)?(L?BB[\d_]+)",
    end=r"\b(s_branch|s_endpgm)\b",
    arithmetic=r"(?:^\t|= |:: )v_\w+",
    multiply_add=r"(?:^\t|= |:: )v_(?:dual_|pk_)?(?:fmac?|ma[cd]|wmma|dot2c?|dot2acc)_f32",
)
NAK = Syntax(
    label=r"^block\S* \d+ (L\d+)",
    jump=r"\bbra .*?(L\d+)",
    end=r"^\s+(bra pT|bra L|exit)",
    arithmetic=r"\s[rp]\d[^=/]*= (?!ld)\w+",
    multiply_add=r"= (?:ffma|hmma)",
)
INTEL = Syntax(
    label=r"^(\w+):",
    jump=r"\b(?:while|jmpi|goto)\b.*?\b(LABEL\d+|L\d+|_\w+)",
    end=r"\bEOT\b|^\(W\)\s+jmpi",
    arithmetic=r"^\s*(?:\(\S+\)\s*)?(?!send|sync|if|else|endif|while|break|goto|join|wait)[a-z]\S*?\s*\(\d+[|)]",
    multiply_add=r"\bmad\s*\(.*(?:>F|:f)\b",
)
PTX = Syntax(
    label=r"^\$(L\w+):",
    jump=r"\bbra\S*\s+\$(L\w+)",
    end=r"^\t(bra|ret)",
    arithmetic=r"^\t(?!ld\.|st\.|bar|bra|mov\.)[a-z]+\.",
    multiply_add=r"^\tfma\.",
)


@dataclass
class Block:
    arithmetic: int = 0
    multiply_adds: int = 0
    successors: list[str] = field(default_factory=list)


def blocks_of(listing: str, syntax: Syntax) -> dict[str, Block]:
    blocks = {"": (block := Block())}
    for number, line in enumerate(listing.splitlines()):
        label, jump = re.match(syntax.label, line), re.search(syntax.jump, line)
        ends = re.search(syntax.end, line)
        if not (label or jump or ends):
            block.arithmetic += len(re.findall(syntax.arithmetic, line))
            block.multiply_adds += len(re.findall(syntax.multiply_add, line))
            continue
        name = label[1] if label else f"after line {number}"
        if jump:
            block.successors.append(jump[1])
        if not ends:
            block.successors.append(name)
        blocks[name] = block = Block()
    return blocks


def reachable(blocks: dict[str, Block], start: str) -> set[str]:
    """Holds `start` only if that lies in a loop."""
    found: set[str] = set()
    waiting = list(blocks[start].successors)
    while waiting:
        if (name := waiting.pop()) not in found and name in blocks:
            found.add(name)
            waiting += blocks[name].successors
    return found


def multiply_add_share(listing: str, syntax: Syntax) -> float:
    """Of the loop around the block with the most multiply-adds. Raises ValueError without one."""
    blocks = blocks_of(listing, syntax)
    hottest = max(blocks, key=lambda name: blocks[name].multiply_adds)
    loop = [blocks[n] for n in reachable(blocks, hottest) if hottest in reachable(blocks, n)]
    multiply_adds = sum(block.multiply_adds for block in loop)
    if multiply_adds == 0:
        raise ValueError("the listing has no loop of multiply-adds")
    return multiply_adds / sum(block.arithmetic for block in loop)
