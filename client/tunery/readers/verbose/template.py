"""The head of a verbose line on its way to benchdnn's options, so that one code builds problems for both."""

from dataclasses import dataclass, field

from tunery.primitives.errors import InvalidProblem
from tunery.readers.verbose.descriptors import Descriptor
from tunery.readers.verbose.record import Head

# What frameworks use, for the values that no line shows.
EPSILON, LRN_ALPHA = "1e-5", "1e-4"


@dataclass
class Template:
    """A problem less its sizes. `followers` are tensors that tunery gives the type and layout of another."""

    head: Head
    tensors: list[Descriptor]
    auxiliary: dict[str, str]
    options: dict[str, str] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    followers: list[Descriptor] = field(default_factory=list)

    def find(self, *names: str) -> Descriptor | None:
        return next((tensor for name in names for tensor in self.tensors if tensor.name == name), None)

    def tensor(self, *names: str) -> Descriptor:
        if found := self.find(*names):
            return found
        raise InvalidProblem(f"the line describes no {names[0]} tensor")

    @property
    def source(self) -> Descriptor:
        return self.tensor("src", "data", "dst", "diff_src")

    def given(self, key: str, default: str) -> str:
        if key not in self.auxiliary:
            self.assumed.append(f"{key} {default}")
        return self.auxiliary.get(key, default)


def streaming(template: Template, *, dst_may_differ: bool = False) -> dict[str, str]:
    """The type and layout of an op that takes its producer's."""
    source = template.source
    dst = template.find("dst") or source
    template.followers = [t for t in template.tensors if t.name in ("dst", "diff", "diff_src", "diff_dst")]
    return {"dt": f"{source.type}:{dst.type}" if dst_may_differ else source.type, "tag": source.layout}
