"""Turns system calls into the events of a trace, and refuses any that it cannot account for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from crashes.calls import Call, calls, escape
from crashes.events import TOP, Answer, Relink, Resize, Sync, Trace, Write
from crashes.order import in_order_of_effect

REQUEST_ID = re.compile(rb"HTTP/1\.1 \d+ .*?\r\nx-amzn?-request-?id: *([^\r]+)\r\n", re.DOTALL)
SENDS = {"write", "writev", "sendto", "sendmsg"}
# These neither change a file nor make a change durable. That goes for `sync_file_range` too.
WITHOUT_EFFECT = {
    *("access", "faccessat", "faccessat2", "readlink", "readlinkat", "execve", "getcwd", "close"),
    *("stat", "lstat", "fstat", "newfstatat", "statfs", "fstatfs", "flock", "fadvise64", "readahead"),
    "sync_file_range",
}
# With these, a file can change and no call names it.
UNTRACEABLE = {"io_uring_setup", "io_setup", "chdir", "fchdir", "fork", "vfork"}


class UnknownCall(AssertionError):
    def __init__(self, call: Call) -> None:
        text = call.text[:2000].encode().decode("unicode_escape", "ignore")
        super().__init__(f"the model of the disk does not cover {call.name} with {text!r}")


@dataclass
class OpenFile:
    node: int
    appends: bool
    position: int = 0


class Interpreter:
    """Follows what happens below `top`, which starts empty."""

    def __init__(self, top: Path) -> None:
        self.trace = Trace()
        self._top = top
        self._escaped_top = escape(str(top))
        self._entries: dict[int, dict[str, int]] = {TOP: {}}
        self._sizes: dict[int, int] = {}
        self._open: dict[int, OpenFile] = {}
        self._began: dict[int, int] = {}

    def read(self, lines: Iterable[str]) -> None:
        """Adds one process's calls."""
        self._open.clear()
        for call in in_order_of_effect(calls(lines)):
            if call.name in UNTRACEABLE:
                raise UnknownCall(call)
            if not call.has_ended:
                self._start(call)
            elif call.result is not None and self._is_below_top(call):
                self._end(call, call.result)

    def _is_below_top(self, call: Call) -> bool:
        if call.name in SENDS:
            return call.descriptor in self._open or self._escaped_top in call.text.partition(",")[0]
        return self._escaped_top in call.text

    def _start(self, call: Call) -> None:
        self._began[call.thread] = len(self.trace.events)
        if call.name == "close" and call.descriptor is not None:
            self._open.pop(call.descriptor, None)
        elif call.name in SENDS and not self._is_below_top(call):
            answer = REQUEST_ID.match(b"".join(call.strings))
            self.trace.events += [Answer(answer[1].decode())] if answer else []

    def _end(self, call: Call, result: int) -> None:
        match call.name:
            case "open" | "openat" | "openat2":
                self._open_file(call, result)
            case "mkdir" | "mkdirat":
                self._link(call.paths[0], self._new_node(is_folder=True))
            case "unlink" | "unlinkat" | "rmdir":
                self._link(call.paths[0], None)
            case "link" | "linkat":
                self._link(call.paths[1], self._find(call.paths[0]))
            case "rename" | "renameat" | "renameat2" if "RENAME_EXCHANGE" not in call.text:
                self._rename(*call.paths)
            case "mmap" if "MAP_SHARED" not in call.text:
                pass
            case "sendfile" if call.descriptor not in self._open:
                pass
            case name if name in WITHOUT_EFFECT:
                pass
            case _ if call.descriptor is not None and call.descriptor in self._open:
                self._use_file(call, self._open[call.descriptor], result)
            case _:
                raise UnknownCall(call)

    def _use_file(self, call: Call, file: OpenFile, result: int) -> None:
        match call.name:
            case "write" | "writev":
                offset = self._sizes[file.node] if file.appends else file.position
                self._write(file.node, offset, b"".join(call.strings), result)
                file.position = offset + result
            case "pwrite64" | "pwritev" if not file.appends:
                self._write(file.node, int(call.arguments[-1]), b"".join(call.strings), result)
            case "lseek":
                file.position = result
            case "ftruncate":
                self._resize(file.node, int(call.arguments[1]))
            case "fallocate" if call.arguments[1] == "0":
                self._resize(file.node, max(self._sizes[file.node], sum(map(int, call.arguments[2:]))))
            case "fsync" | "fdatasync":
                self.trace.events.append(Sync(file.node, self._began[call.thread]))
            case "fcntl" if call.arguments[1].startswith("F_DUPFD"):
                self._open[result] = file
            case "fcntl" if call.arguments[1] in ("F_GETFD", "F_SETFD", "F_GETFL"):
                pass
            case "fcntl" if call.arguments[1] == "F_SETFL":
                # A write with O_DIRECT is no more durable than another.
                file.appends = "O_APPEND" in call.arguments[2]
            case _:
                raise UnknownCall(call)

    def _open_file(self, call: Call, descriptor: int) -> None:
        path, flags = call.paths[0], set(re.findall(r"O_[A-Z]+", call.text))
        if flags & {"O_SYNC", "O_DSYNC"}:
            raise UnknownCall(call)
        if "O_TMPFILE" in flags:
            node = self._new_node(is_folder=False)
        elif "O_CREAT" in flags and PurePosixPath(path).name not in self._entries[self._parent(path)]:
            node = self._new_node(is_folder=False)
            self._link(path, node)
        else:
            node = self._find(path)
            if "O_TRUNC" in flags:
                self._resize(node, 0)
        self._open[descriptor] = OpenFile(node, appends="O_APPEND" in flags)

    def _write(self, node: int, offset: int, data: bytes, length: int) -> None:
        if len(data) < length:
            raise ValueError(f"the trace has {len(data)} bytes of a write of {length}")
        self._sizes[node] = max(self._sizes[node], offset + length)
        self.trace.events.append(Write(node, offset, data[:length]))

    def _resize(self, node: int, size: int) -> None:
        self._sizes[node] = size
        self.trace.events.append(Resize(node, size))

    def _new_node(self, *, is_folder: bool) -> int:
        node = len(self.trace.paths)
        self.trace.paths[node] = "(nameless)"
        if is_folder:
            self.trace.folders.add(node)
            self._entries[node] = {}
        else:
            self._sizes[node] = 0
        return node

    def _rename(self, old: str, new: str) -> None:
        """Between two folders, either half may reach the disk without the other."""
        if self._parent(old) == self._parent(new):
            self._link(new, self._find(old), replacing=PurePosixPath(old).name)
        else:
            self._link(new, self._find(old))
            self._link(old, None)

    def _link(self, path: str, node: int | None, replacing: str | None = None) -> None:
        folder = self._parent(path)
        changes: dict[str, int | None] = {replacing: None} if replacing else {}
        changes[PurePosixPath(path).name] = node
        for name, target in changes.items():
            if target is None:
                del self._entries[folder][name]
            else:
                self._entries[folder][name] = target
                self._name(target, Path(path).relative_to(self._top))
        self.trace.events.append(Relink(folder, changes))

    def _name(self, node: int, path: Path) -> None:
        self.trace.paths[node] = str(path)
        for name, child in self._entries.get(node, {}).items():
            self._name(child, path / name)

    def _parent(self, path: str) -> int:
        return self._find(str(PurePosixPath(path).parent))

    def _find(self, path: str) -> int:
        node = TOP
        for name in PurePosixPath(path).relative_to(self._top).parts:
            node = self._entries[node][name]
        return node
