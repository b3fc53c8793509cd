"""Decides what a user's kernel should give: what its reference does, or else what most of its configs do."""

import collections
import contextlib
import random
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from tunery.autotuning.arrays import Saved, difference, usual_tolerance
from tunery.autotuning.call import Call
from tunery.autotuning.session import Outputs
from tunery.primitives.errors import Error
from tunery.primitives.results import Choice, Trial
from tunery.workers.child import Checked
from tunery.workers.kernel_process import TrialFailed

Run = Callable[[Choice | None, Collection[str]], Outputs]  # as `Session.run`, but it may raise TrialFailed

_MOST_VOTERS = 15


@dataclass
class _Party:
    outputs: Outputs
    members: list[Choice]

    @property
    def nans(self) -> int:
        return sum(int((each != each).sum()) for each in self.outputs.values() if usual_tolerance(each.dtype))


class Judge:
    """`doubts` are for the user to hear. The config of a `barred` trial fails as it did, without being run."""

    def __init__(self, call: Call, saved: Mapping[str, Saved], run: Run, barred: Iterable[Trial]) -> None:
        self._call, self._saved, self._run = call, saved, run
        self._expected: Outputs | None = None
        self._shifted: list[str] = []
        self._unrepeatable: set[str] = set()
        self._failures = {trial.choice: TrialFailed(trial.status, trial.detail) for trial in barred}
        self.doubts: list[str] = []

    def prepare(self, configs: Sequence[Choice]) -> None:
        if self._call.reference:
            try:
                self._expect(self._run(None, ()), [None])
            except TrialFailed as failure:
                raise Error(f"the reference failed: {failure.detail}") from None
        else:
            others = random.Random(0).sample(configs[1:], min(len(configs), _MOST_VOTERS) - 1)
            self._vote([configs[0], *others])

    def check(self, choice: Choice) -> Checked:
        if choice in self._failures:
            raise self._failures[choice]
        outputs = self._run(choice, self._shifted)
        if self._expected is None:
            self.doubts.append("no config of the first few ran, so the others are held to the first that did")
            self._expect(outputs, [choice])
        assert self._expected is not None
        errors = self._errors(outputs, self._expected)
        worst = max(errors, key=errors.__getitem__, default="")
        error, tolerance = errors.get(worst, 0.0), self._tolerance(outputs)
        standard = "the reference" if self._call.reference else "what most configs give"
        detail = f"{worst} differs from {standard} by {error:.2g}, and {tolerance:.2g} is allowed"
        correct = error <= tolerance
        return Checked(correct, error if self._call.reference else None, "" if correct else detail, 0)

    def _vote(self, voters: Sequence[Choice]) -> None:
        parties: list[_Party] = []
        for choice in (voter for voter in voters if voter not in self._failures):
            if (outputs := self._try(choice)) is None:
                continue
            party = next((party for party in parties if self._agree(outputs, party.outputs)), None)
            if party is None:
                parties.append(party := _Party(outputs, []))
            party.members.append(choice)
            if 2 * len(party.members) > sum(voter not in self._failures for voter in voters):
                break
        if not parties:
            return
        parties.sort(key=lambda party: (-len(party.members), party.nans))
        largest = parties[0]
        if len(largest.members) == 1:
            if (steadiest := self._steadiest(parties)) is None:
                self._vote(voters)
                return
            largest = steadiest
        if 2 * len(largest.members) <= sum(len(party.members) for party in parties):
            self.doubts.append(
                f"its configs have no majority, so all are held to {largest.members[0].config_text}; "
                "give it a reference=, or name the outputs that must agree in compare="
            )
        self._expect(largest.outputs, list(dict.fromkeys([largest.members[0], largest.members[-1]])))

    def _try(self, choice: Choice) -> Outputs | None:
        try:
            return self._run(choice, ())
        except TrialFailed as failure:
            self._failures[choice] = failure
            return None

    def _steadiest(self, loners: Sequence[_Party]) -> _Party | None:
        """The one that best repeats its own outputs. None if they should vote again.

        An output that most do not repeat, such as random numbers, would make every config wrong, and is left out.
        """
        wavering: list[set[str]] = []
        for party in loners:
            if (again := self._try(party.members[0])) is None:
                return None
            errors = self._errors(again, party.outputs)
            wavering.append({name for name, error in errors.items() if error > self._tolerance(again)})
        counts = collections.Counter(name for names in wavering for name in names)
        if names := {name for name, count in counts.items() if 2 * count > len(loners)}:
            self._unrepeatable |= names
            self.doubts.append(f"{', '.join(sorted(names))} differs between two runs of one config, and is not checked")
            return None
        return loners[wavering.index(min(wavering, key=len))]

    def _expect(self, expected: Outputs, witnesses: Sequence[Choice | None]) -> None:
        """An output may hold the right values already, left by an earlier call, and hide a config that skips some.

        So an array that looks untouched is shifted for the checks if a witness then still gives what is expected.
        """
        self._expected = expected
        errors = self._errors({}, expected)
        for name, saved in self._saved.items():
            looks_untouched = errors.get(name, 0) <= self._tolerance(expected)
            if looks_untouched and self._is_compared(name) and usual_tolerance(saved.dtype):
                with contextlib.suppress(TrialFailed):
                    probes = (self._run(witness, [*self._shifted, name]) for witness in witnesses)
                    if any(self._agree(outputs, expected) for outputs in probes):
                        self._shifted.append(name)
        if not errors and not self._shifted and not self._unrepeatable:
            self.doubts.append("this call returns nothing and changes no argument, so there is nothing to check")

    def _agree(self, outputs: Outputs, expected: Outputs) -> bool:
        return max(self._errors(outputs, expected).values(), default=0) <= self._tolerance(outputs)

    def _errors(self, outputs: Outputs, expected: Outputs) -> dict[str, float]:
        errors = {}
        for name in filter(self._is_compared, outputs | expected):
            before = self._saved[name].original if name in self._saved else None
            actual, wanted = outputs.get(name, before), expected.get(name, before)
            errors[name] = float("inf") if actual is None or wanted is None else difference(actual, wanted, before)
        return errors

    def _is_compared(self, name: str) -> bool:
        chosen = self._call.options.compare
        return name not in self._unrepeatable and (chosen is None or name.partition("[")[0] in chosen)

    def _tolerance(self, outputs: Outputs) -> float:
        """That of the call's shortest type, since a kernel may round to it on the way."""
        if self._call.options.tolerance is not None:
            return self._call.options.tolerance
        types = {each.dtype for each in self._saved.values()} | {output.dtype for output in outputs.values()}
        return max(map(usual_tolerance, types), default=0.0)
