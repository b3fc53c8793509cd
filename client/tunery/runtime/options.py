"""The options of a model that tunery runs."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from tunery.client.client import Client
from tunery.client.requests import checked_seconds
from tunery.graph.builder import Quantizer, Settings
from tunery.native.quantizer import quantize
from tunery.primitives import checks
from tunery.primitives.errors import Error

ON_MISS = ("wait", "background", "ignore")
WEIGHT_BITS = {"int8": 8, "int4": 4}
WEIGHT_CHECKS = ("sampled", "full")


@dataclass(frozen=True)
class Options:
    """docs/pytorch.md explains them."""

    client: Client | None = None
    on_miss: str | None = None
    seconds: float = 2.0
    progress: bool = True
    name: str = ""
    winograd: bool = True
    weights: str | None = None
    check_weights: str = "sampled"
    max_shapes: int = 8  # every shape has kernels, so it limits nothing

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None) -> Self:
        names = [field.name for field in fields(cls)]
        for name in given or ():
            if name not in names:
                raise Error(f"tunery has no option {name!r}; it has {', '.join(names)}")
        return cls(**given or {})

    def __post_init__(self) -> None:
        if self.client is not None and not isinstance(self.client, Client):
            raise Error(f"the option client is a tunery.Client, not a {type(self.client).__name__}")
        if self.on_miss is not None:
            checks.choice("on_miss", self.on_miss, ON_MISS)
        if self.weights is not None:
            checks.choice("weights", self.weights, WEIGHT_BITS)
        checked_seconds("seconds", self.seconds)
        checks.integer("max_shapes", self.max_shapes)
        checks.choice("check_weights", self.check_weights, WEIGHT_CHECKS)
        if not isinstance(self.winograd, bool):
            raise Error(f"the option winograd is True or False, not {self.winograd!r}")
        if not isinstance(self.name, str):
            raise Error(f"the option name is text, not {self.name!r}")

    def settings(self, training: bool = False) -> Settings:
        quantizer = Quantizer(WEIGHT_BITS[self.weights], quantize) if self.weights and not training else None
        return Settings(training, self.winograd, quantizer)
