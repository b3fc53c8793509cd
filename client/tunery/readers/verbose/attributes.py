"""Respells a verbose line's attributes as benchdnn's options. Their entries are already written alike."""

import re

from tunery.primitives.errors import Unsupported

_OLD_ATTRIBUTE = re.compile(r"(\w{1,40}):(?:'([^']*)'|([^;]*));?")
_OPTIONS = {
    "post-ops": "attr-post-ops",
    "oscale": "attr-oscale",
    "scales": "attr-scales",
    "zero-points": "attr-zero-points",
    "fpmath": "attr-fpmath",
    "fpmath-mode": "attr-fpmath",
    "acc": "attr-acc-mode",
    "acc-mode": "attr-acc-mode",
}
_IGNORED = ("scratchpad", "scratchpad-mode", "deterministic")
# Before 3.0, hardswish had no parameters.
_FIXED_HARDSWISH = re.compile(r"hardswish(?::0){0,2}(?=[+;]|$)|hardswish:0:0(?=:)")
HARDSWISH_ALPHA, HARDSWISH_BETA = "0.16666667", "0.5"
HARDSWISH_NOTE = "hardswish with alpha 1/6 and beta 0.5, as before oneDNN 3"


def attribute_options(text: str, assumed: list[str]) -> dict[str, str]:
    options = {}
    for name, value in _attributes(text.strip()):
        if name in _OPTIONS:
            options[_OPTIONS[name]] = value
        elif name not in _IGNORED:
            raise Unsupported(f"the attribute {name} is not supported")
    if _FIXED_HARDSWISH.search(post_ops := options.get("attr-post-ops", "")):
        options["attr-post-ops"] = _FIXED_HARDSWISH.sub(f"hardswish:{HARDSWISH_ALPHA}:{HARDSWISH_BETA}", post_ops)
        assumed.append(HARDSWISH_NOTE)
    for option in ("attr-scales", "attr-zero-points"):
        if option in options:
            options[option] = re.sub(r"(?<=[0-9*])_(?=src|wei|dst)", "+", options[option])
    return options


def _attributes(text: str) -> list[tuple[str, str]]:
    if text.startswith("attr-"):
        pairs = [word.removeprefix("attr-").partition(":")[::2] for word in text.split()]
    elif _OLD_ATTRIBUTE.sub("", text).strip():
        raise Unsupported(f"the attributes {text!r} are not supported")
    else:
        pairs = [(name, quoted or bare) for name, quoted, bare in _OLD_ATTRIBUTE.findall(text)]
    return [(name.replace("_", "-"), value) for name, value in pairs]
