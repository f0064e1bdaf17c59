"""Reads strace's output, as written with `OPTIONS`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

# Frequent calls that change no file. Every other call is traced, so that none can go unnoticed.
UNTRACED = (
    "futex,read,readv,pread64,preadv,preadv2,recvfrom,recvmsg,?epoll_wait,epoll_pwait,epoll_ctl,sched_yield,"
    "madvise,mprotect,munmap,clock_nanosleep,clock_gettime,getrandom,statx,getdents64,rt_sigprocmask"
)
OPTIONS = ["-y", "-xx", "-s", str(64 << 20), "-e", f"trace=!{UNTRACED}"]

UNFINISHED = " <unfinished ...>"
RESUMED = re.compile(r"<\.\.\. \w+ resumed>")
RESULT = re.compile(r" *(0x[0-9a-f]+|\d+)")
ERROR = re.compile(r" *-1 (E[A-Z]+)")
DESCRIPTOR = re.compile(r"(\d+|AT_FDCWD)<([^>]*)>")


def unescape(text: str) -> bytes:
    return bytes.fromhex(text.replace("\\x", ""))


def escape(path: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in path.encode())


@dataclass
class Call:
    """`result` is None at the call's start, and at the end of one that failed."""

    thread: int
    name: str
    text: str
    has_ended: bool
    result: int | None = None
    error: str | None = None

    @property
    def arguments(self) -> list[str]:
        """Right only up to the first structure, and from the last one on."""
        return self.text.split(", ")

    @property
    def strings(self) -> list[bytes]:
        return [unescape(each) for each in self.text.split('"')[1::2]]

    @property
    def descriptor(self) -> int | None:
        """The first argument, if it is one."""
        match = DESCRIPTOR.match(self.text)
        return int(match[1]) if match and match[1].isdigit() else None

    @property
    def paths(self) -> list[str]:
        """The arguments that are paths, each joined to the folder that it is relative to."""
        paths, folder = [], ""
        for argument in self.arguments:
            if argument.startswith('"'):
                path = unescape(argument.strip('"')).decode()
                paths.append(path if path.startswith("/") else f"{folder}/{path}")
            elif match := DESCRIPTOR.match(argument):
                folder = unescape(match[2]).decode()
        return paths


def calls(lines: Iterable[str]) -> Iterator[Call]:
    """Each call twice: where it starts, and where it ends."""
    unfinished: dict[int, Call] = {}
    for line in lines:
        number, line = line.rstrip("\n").split(maxsplit=1)
        thread = int(number)
        if line.startswith(("---", "+++")):
            continue
        if resumed := RESUMED.match(line):
            start, rest = unfinished.pop(thread), line[resumed.end() :]
            name, line = start.name, start.text + rest
        else:
            name, _, line = line.partition("(")
            start = Call(thread, name, line.removesuffix(UNFINISHED), has_ended=False)
            yield start
            if line.endswith(UNFINISHED):
                unfinished[thread] = start
                continue
        text, _, outcome = line.rpartition(" = ")
        result, error = RESULT.match(outcome), ERROR.match(outcome)
        text = text.rstrip().removesuffix(")")
        yield Call(
            thread, name, text, True, int(result[1], 0) if result else None, error[1] if error else None
        )
