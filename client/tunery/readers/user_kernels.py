"""Lines that name a user's own kernel: `--kernel NAME x=float32[64,8] n=3`."""

from tunery.primitives.errors import InvalidProblem
from tunery.primitives.user_kernel import UserKernel
from tunery.readers.collector import Place
from tunery.readers.commands import before_comment
from tunery.readers.reader import LineReader

_FLAG = "--kernel"


class UserKernelReader(LineReader):
    def concerns(self, block: str) -> bool:
        return not self.in_log and _FLAG in block.lower()

    def read_line(self, number: int, line: str) -> bool:
        flag, *words = before_comment(line).split() or [""]
        if flag.lower() != _FLAG:
            return False
        try:
            self.collector.tally(_kernel(words), number).count += 1
        except InvalidProblem as error:
            raise Place(self.source.name, number).error(error) from None
        return True

    def finish(self) -> None:
        """No line continues another."""


def _kernel(words: list[str]) -> UserKernel:
    kernel = UserKernel.parse(" ".join([_FLAG, *words]))
    if kernel is None or "=" in kernel.name or not all("=" in word for word in kernel.arguments):
        raise InvalidProblem(f"{_FLAG} takes a name, and then arguments without blanks, such as x=float32[64,8] n=3")
    return kernel
