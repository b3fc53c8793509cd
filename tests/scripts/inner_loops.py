"""Shows from a built module's assembly that the microkernels' inner loops have their instructions, and no spills.

python tests/scripts/inner_loops.py [--objdump aarch64-linux-gnu-objdump] [--show INSTRUCTION] FILE
"""

import argparse
import re
import subprocess
import sys

# By file format: each instruction, with how many of it the largest tile's loop must have.
EXPECTED = {
    "x86-64": {"tdpbf16ps": 24, "tdpbusd": 4, "tdpbssd": 4, "{vex} vpdpbusd": 12, "vpmaddubsw": 24},
    "aarch64": {"fmla": 24, "sdot": 96, "usmmla": 24, "bfmmla": 24},
}
_PREFETCH = re.compile(r"\t(?:prefetcht1|prfm\tpldl2keep).*")
_LINE = re.compile(r"^ *([0-9a-f]+):\t(.*)$", re.MULTILINE)
_BRANCH = re.compile(r"(?:j[a-z]+|b|b\.\w+|cbn?z|tbn?z)\s(?:.*[ \t])?([0-9a-f]+) <")
_STACK = re.compile(r"\(%rsp|-0x\w+\(%rbp\)|\[sp\b")
_VECTOR = re.compile(r"%[txyz]mm|\b[vqds]\d")
_TO_FLOAT = re.compile(r"vcvtdq2ps|scvtf")
_REACH = 8_000  # characters of assembly, which is more than any inner loop has


def prefetching_loops(assembly):
    """Every microkernel's loop prefetches. This gives the loops around each such instruction, the shortest first."""
    loops = {}
    for prefetch in _PREFETCH.finditer(assembly):
        before = _LINE.findall(assembly, max(prefetch.start() - _REACH, 0), prefetch.end())
        after = _LINE.findall(assembly, prefetch.end(), prefetch.end() + _REACH)
        place = {address: index for index, (address, _) in enumerate(before)}
        for index, (address, text) in enumerate(after):
            if (branch := _BRANCH.match(text)) and branch[1] in place:
                loops[branch[1], address] = before[place[branch[1]] :] + after[: index + 1]
    return sorted(loops.values(), key=len)


def encloses_another(loop, uses):
    """Whether some of the uses lie in a loop further in, which does not prefetch."""
    place = {address: index for index, (address, _) in enumerate(loop)}
    branches = ((_BRANCH.match(text), end) for end, (_, text) in enumerate(loop[:-1]))
    nested = [range(place[branch[1]], end) for branch, end in branches if branch and place.get(branch[1])]
    return any(place[use] in span for span in nested for use in uses)


def inner_loops(loops, instruction):
    """The shortest around each use of the instruction. The one with the most uses comes last."""
    found, claimed = [], set()
    for loop in loops:
        uses = {address for address, text in loop if text.startswith(instruction)}
        if uses and claimed.isdisjoint(uses) and not encloses_another(loop, uses):
            claimed |= uses
            code = [text for _, text in loop]
            # A dense tile's fmla names a lane. Depthwise ones put their partial vectors together on the stack.
            if instruction != "fmla" or any(text.startswith("fmla") and text.endswith("]") for text in code):
                found.append((len(uses), code))
    return sorted(found, key=lambda each: (each[0], -len(each[1])))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--objdump", default="objdump")
    parser.add_argument("--show", metavar="INSTRUCTION", help="print its largest loop, for llvm-mca")
    parser.add_argument("file")
    arguments = parser.parse_args()
    command = [arguments.objdump, "--disassemble", "--section=.text", "--no-show-raw-insn", arguments.file]
    assembly = subprocess.check_output(command, text=True)
    loops = prefetching_loops(assembly)
    if arguments.show:
        print("\n".join(text for text in inner_loops(loops, arguments.show)[-1][1] if not _BRANCH.match(text)))
        return
    expected = next(each for name, each in EXPECTED.items() if name in re.search("file format .*", assembly)[0])
    faults = []
    for instruction, wanted in expected.items():
        # Those of compressed/ are longer, or convert the sums of each block: they unroll a whole one.
        found = inner_loops(loops, instruction)
        found = [(uses, loop) for uses, loop in found if uses <= wanted and not any(map(_TO_FLOAT.match, loop))]
        uses, largest = found[-1] if found else (0, ())
        on_stack = [[text for text in loop if _STACK.search(text)] for _, loop in found]
        spilling = sum(any(map(_VECTOR.search, lines)) for lines in on_stack)
        print(
            f"{instruction:15} {len(found):3} loops, of which {sum(map(bool, on_stack))} touch the stack and "
            f"{spilling} spill vectors; the largest has {uses} in {len(largest)} instructions"
        )
        faults += [instruction] if spilling or uses < wanted else []
    if faults:
        sys.exit(f"missing or spilling: {', '.join(faults)}")


if __name__ == "__main__":
    main()
