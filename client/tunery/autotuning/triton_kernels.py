"""`tunery.autotune` and `tunery.patch_triton`. Triton is imported when either is first used."""

import contextlib
import functools
import time
import warnings
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from tunery.autotuning import answers, inductor
from tunery.autotuning.call import BuildFailed, Call, Launch, Options, untraced
from tunery.autotuning.identity import digest_of, problem_of, spell
from tunery.autotuning.spaces import Listed, taking_its_keywords
from tunery.client.client import Client
from tunery.client.errors import ServiceWarning
from tunery.native.gpu.hardware import local_gpu, require, triton_version
from tunery.primitives.errors import Error
from tunery.primitives.results import Config

_OF_THE_LAUNCH = ("grid", "warmup")
_COMPILERS_ERRORS = ("CompilationError", "OutOfResources", "PTXASError")

_digests: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()  # of each autotuner's code


def autotune(
    configs: Sequence[Any],
    key: Sequence[str],
    *triton_args: Any,
    reference: Callable[..., object] | None = None,
    compare: Collection[str] | None = None,
    tolerance: float | None = None,
    seconds: float = 1,
    timeout: float = 30,
    on_miss: str = "wait",
    client: Client | None = None,
    **triton_kwargs: Any,
) -> Callable[[Any], Any]:
    """`triton.autotune`, with its arguments, whose winners are checked, stored, and shared between processes.

    `reference` takes a launch's arguments and writes what the kernel should; without it, a config must agree with most
    others. `compare` names the arguments to check, if not all. A launch of over `timeout` seconds counts as hung.
    """
    options = Options(
        reference=reference,
        compare=compare,
        tolerance=tolerance,
        seconds=seconds,
        timeout=timeout,
        on_miss=on_miss,
        client=client,
    )
    tritons = require("triton").autotune(configs, key, *triton_args, **triton_kwargs)
    inductor.narrow_with(_stored_winner)

    def decorate(function: Any) -> Any:
        options.check_names(function.arg_names)
        tuner = tritons(function)
        tuner.__class__, tuner._tunery_options = _autotuner_class(), options
        return tuner

    return decorate


def patch_triton(
    *, seconds: float = 1, timeout: float = 30, on_miss: str = "wait", client: Client | None = None
) -> None:
    """Sends every `triton.autotune` of this process through tunery, whether it was made before or is made after."""
    options = Options(seconds=seconds, timeout=timeout, on_miss=on_miss, client=client)
    tritons = _autotuner_class().__base__
    tritons.run, tritons._tunery_options = _run, options
    inductor.narrow_with(_stored_winner)


@functools.cache
def _autotuner_class() -> Any:
    """PyTorch and others know an autotuned kernel by its base class."""
    base = require("triton.runtime.autotuner").Autotuner
    return type("Autotuner", (base,), {"run": _run, "tritons_run": base.run, "__module__": __name__})


def _run(self: Any, *args: Any, **kwargs: Any) -> Any:
    """`Autotuner.run`, with the same keys in `cache`."""
    self.nargs = named = dict(zip(self.arg_names, args, strict=False))
    if len(self.configs) > 1:
        given = _given(self, named, kwargs)
        parts = []  # in plain loops, since every launch pays for this
        for name in self.keys:
            if name in given:
                parts.append(given[name])
        for value in given.values():
            if hasattr(value, "dtype"):
                parts.append(str(value.dtype))
        config = self.cache.get(key := tuple(parts))
        if config is None:
            config = untraced(_settle)(self, args, kwargs, given, key)
        if config is None:
            return _autotuner_class().tritons_run(self, *args, **kwargs)
    else:
        config = self.configs[0]
    self.best_config = config
    meta = config.all_kwargs()
    if config.pre_hook is not None:
        config.pre_hook({**named, **kwargs, **meta})
    kernel = self.fn.run(*args, **kwargs, **meta)
    self.nargs = None
    return kernel


def _given(tuner: Any, named: dict[str, Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    given = named.copy()
    for name in kwargs:
        if name in tuner.arg_names:
            given[name] = kwargs[name]
    return given


def _settle(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any], given: dict[str, Any], key: Any) -> Any:
    """The config for a new key. None on a device that tunery does not know."""
    try:
        device = _current_device()
    except Error as error:
        warnings.warn(f"{error}; leaving the tuning to Triton", ServiceWarning, stacklevel=3)
        return None
    return _Launch(tuner, args, kwargs, given).settle(key, device)


def _stored_winner(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For a launch that `torch.compile` traces. Pruning sees the symbolic sizes, so that the graph is guarded by it."""
    tuner.nargs = named = dict(zip(tuner.arg_names, args, strict=False))
    try:
        given = {name: inductor.concrete(value) for name, value in _given(tuner, named, kwargs).items()}
        return _Launch(tuner, args, kwargs, given).look_up(_current_device())
    finally:
        tuner.nargs = None


def _current_device() -> str:
    """Raises Error for one that tunery does not know."""
    cuda = require("torch").cuda
    local_gpu(name := f"cuda:{cuda.current_device() if cuda.is_available() else 0}")
    return name


class _Launch:
    """A launch whose key this process has not seen."""

    def __init__(self, tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any], given: dict[str, Any]) -> None:
        self._tuner, self._args, self._kwargs, self._given = tuner, args, kwargs, given
        self._options: Options = tuner._tunery_options
        self._configs = list(tuner.prune_configs(kwargs))
        self._space = Listed([config.all_kwargs() for config in self._configs])
        self._everything = {**given, **kwargs}  # what hooks are given, beside the config

    def settle(self, key: tuple[Any, ...], device: str) -> Any:
        tuner, start = self._tuner, time.monotonic()
        if self._kwargs.get("warmup"):  # it only compiles, so there is nothing to measure
            return self._configs[0]
        if len(self._configs) == 1:
            return tuner.cache.setdefault(key, self._configs[0])
        answer = answers.settle(self._call(device))
        config = self._configs[self._space.position(answer.config)]
        if answer.match != "default":
            tuner.cache[key], tuner.bench_time = config, time.monotonic() - start
            tuner.configs_timings = {config: [answer.microseconds / 1e3] * 3} if answer.microseconds else {}
            if require("triton").knobs.autotuning.print:
                print(f"tunery's {answer.match} answer for {tuner.base_fn.__name__} with the key {key}: {config}")
        return config

    def look_up(self, device: str) -> Any:
        """None where an ordinary launch would measure."""
        if len(self._configs) == 1:
            return self._configs[0]
        answer = answers.lookup(call := self._call(device))
        if answer.match == "exact" or (answer.match != "default" and self._options.on_miss == "nearest"):
            return self._configs[self._space.position(answer.config)]
        call.warn("no winner is stored, so Inductor tunes it unchecked; launch it once before compiling")
        return None

    def _call(self, device: str) -> Call:
        tuner, given, reference = self._tuner, self._given, self._options.reference
        if tuner not in _digests:
            _digests[tuner] = digest_of(tuner.fn, tuner.base_fn, self._options.of_the_check)
        # Pruning may depend on any argument, so the configs that it leaves are part of the problem.
        configs = [
            (tuple(row.items()), each.pre_hook) for row, each in zip(self._space.required(), self._configs, strict=True)
        ]
        arguments = {name: spell(given[name]) for name in tuner.arg_names if name in tuner.keys and name in given}
        for name in tuner.arg_names:
            if name not in arguments and hasattr(given.get(name), "dtype"):
                arguments[name] = str(given[name].dtype).removeprefix("torch.")
        has_hooks = tuner.user_defined_pre_hook or tuner.user_defined_post_hook
        return Call(
            problem=problem_of(tuner.base_fn, digest_of(_digests[tuner], *configs), arguments),
            space=self._space,
            options=self._options,
            device=device,
            compiler=triton_version(),
            arguments=given,
            prepare=self._prepare,
            reference=self._run_reference if reference else None,
            hooks=self._hooks if has_hooks else None,
            reset=self._reset if tuner.user_defined_pre_hook else None,
            benchmark=self._benchmark if tuner._do_bench else None,
        )

    def _prepare(self, chosen: Config) -> Launch:
        config = self._configs[self._space.position(chosen)]
        meta = config.all_kwargs()

        def launch() -> None:
            if config.pre_hook is not None:
                config.pre_hook({**self._everything, **meta})
            try:
                self._tuner.fn.run(*self._args, **self._kwargs, **meta)
            except Exception as error:
                if any(kind.__name__ in _COMPILERS_ERRORS for kind in type(error).__mro__):
                    raise BuildFailed(f"{type(error).__name__}: {error}") from None
                raise

        return launch

    def _run_reference(self) -> None:
        assert self._options.reference is not None
        keywords = {name: value for name, value in self._kwargs.items() if name not in _OF_THE_LAUNCH}
        taking_its_keywords(self._options.reference)(*self._args, **keywords)

    @contextlib.contextmanager
    def _hooks(self, chosen: Config | None) -> Iterator[None]:
        """Only the user's. Triton's own put tensors back, as tuning does anyway."""
        tuner, failure = self._tuner, None
        config = self._configs[self._space.position(chosen) if chosen else 0]
        arguments = {**self._everything, **config.all_kwargs()}
        if tuner.user_defined_pre_hook:
            tuner.pre_hook(arguments)
        try:
            yield
        except Exception as error:
            failure = error
            raise
        finally:
            if tuner.user_defined_post_hook:
                tuner.post_hook(arguments, exception=failure)

    def _reset(self) -> None:
        self._tuner.pre_hook({**self._everything, **self._configs[0].all_kwargs()}, reset_only=True)

    def _benchmark(self, launch: Launch) -> float:
        times = self._tuner._do_bench(launch, quantiles=(0.5, 0.2, 0.8))
        return max(1e3 * float(times[0] if isinstance(times, Sequence) else times), 1e-3)
