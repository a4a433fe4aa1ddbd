"""The initial contents of memories, in the two forms that between them every tool takes.

Synplify ignores assignments in an `initial` block, and takes only `$readmemh`. That needs files
that a tool can find, so the others get the assignments.
"""

import random
import re
from collections.abc import Sequence
from pathlib import Path

from .names import plain_copies

FROM_FILES = "NEUROFAB_READMEMH"  # the macro that chooses `$readmemh`
TABLE_MARK = "neurofab_table"  # on a memory whose contents matter even if they are all 0
ANY_POWER_UP = "If rst is high from the first clock edge, registers may start at any value."
PREAMBLE = f"""\
// Synplify ignores assignments in initial blocks. With {FROM_FILES} defined, tables are
// read from the .mem files beside this one.
`ifdef synthesis
`ifndef {FROM_FILES}
`define {FROM_FILES}
`endif
`endif
"""
_LONG_TABLE = 2048  # words
_WORDS = r"  initial begin\n(?:    .*\n)+  end\n"
_MEMORY = re.compile(rf"^((?:  \(\*.*\n)*  reg .*?(\w+) \[\d+:0\];\n)({_WORDS})", re.MULTILINE)
_TABLE = re.compile(
    rf'^  initial \$readmemh\("(\w+\.mem)", \w+\);\n`else\n({_WORDS})', re.MULTILINE
)
_FIRST_VALUE = re.compile(
    rf"`else\n{_WORDS}|^(  reg .* = |    \w+\[\d+\] = )(\d+)'h0*[0-9a-f]+;", re.MULTILINE
)


def with_both_forms(module: str, name: str) -> str:
    """For the text of the module `name`. A buffer's zeros only spare simulators an X."""

    def both(match: re.Match[str]) -> str:
        declaration, memory, words = match.groups()
        if TABLE_MARK not in declaration and not re.search("'h0*[1-9a-f]", words):
            return match[0]
        declaration = re.sub(rf".*{TABLE_MARK}.*\n", "", declaration)
        reading = f'  initial $readmemh("{name}__{memory}.mem", {memory});\n'
        return f"{declaration}`ifdef {FROM_FILES}\n{reading}`else\n{words}`endif\n"

    return _MEMORY.sub(both, module)


def table_files(verilog: str) -> dict[str, str]:
    """The text of each file that `$readmemh` names, from the assignments beside it."""
    return {
        name: "@0\n" + "\n".join(re.findall(r"'h(\w+)", words)) + "\n"
        for name, words in _TABLE.findall(verilog)
    }


def copies_for_yosys(sources: Sequence[Path], folder: Path) -> str:
    """The command that reads them there."""
    move_long_tables(copies := plain_copies(sources, folder))
    return f"read_verilog {' '.join(each.name for each in copies)}"


def move_long_tables(copies: Sequence[Path]) -> None:
    """To files of their own, beside the copies of some Verilog, with the same words.

    Yosys's time grows with the square of the assignments in a block, to hours for a large core.
    Verilator would compile each of them as C++.
    """
    files: list[Path] = []

    def from_file(block: re.Match[str]) -> str:
        found = re.findall(r"^    (\w+)\[(\d+)\] = \d+'h([0-9a-f]+);$", block[0], re.MULTILINE)
        is_plain = len(found) == block[0].count("\n") - 2 and len({x[0] for x in found}) == 1
        if (
            len(found) < _LONG_TABLE
            or not is_plain
            or [int(x[1]) for x in found] != [*range(len(found))]
        ):
            return block[0]
        files.append(copies[0].with_name(f"table{len(files)}.mem"))
        files[-1].write_text("@0\n" + "".join(f"{word}\n" for _, _, word in found))
        return f'  initial $readmemh("{files[-1].name}", {found[0][0]});\n'

    for copy in copies:
        copy.write_text(re.sub(_WORDS, from_file, copy.read_text("latin-1")), "latin-1")


def with_random_power_up(verilog: str) -> str:
    """Random first values in all registers and buffers, if the Verilog says that it allows them."""
    bits = random.Random(0).getrandbits

    def at_random(match: re.Match[str]) -> str:
        return f"{match[1]}{match[2]}'h{bits(int(match[2])):x};" if match[1] else match[0]

    return _FIRST_VALUE.sub(at_random, verilog) if ANY_POWER_UP in verilog else verilog
