"""What a Linux program needs from its host, which decides the hosts that a wheel is for."""

import re
import struct
from dataclasses import dataclass, field

MAGIC = b"\x7fELF"
_LITTLE_ENDIAN_64 = MAGIC + b"\x02\x01"
_SHT_DYNAMIC = 6
_SHT_GNU_VERNEED = 0x6FFFFFFE
_DT_NEEDED = 1

#: Those of the libraries that every manylinux host has which Node may use.
_SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|atomic|gcc_s|stdc\+\+)|ld-linux.*|ld64)\.so\.\d+")
#: For a version of glibc, the newest libstdc++ that every distribution with that glibc has.
_GLIBCXX_WITH_GLIBC = {17: 19, 24: 22, 27: 24, 31: 28, 34: 29, 35: 30}


@dataclass
class Needs:
    libraries: set[str] = field(default_factory=set)
    #: Such as "GLIBC_2.28".
    versions: set[str] = field(default_factory=set)

    def add(self, program: bytes) -> None:
        if not program.startswith(_LITTLE_ENDIAN_64):
            raise ValueError("it is not a Linux program for a 64-bit, little-endian processor")
        table, size, count = struct.unpack_from("<40xQ10xHH", program)
        sections = [struct.unpack_from("<4xI16xQQII", program, table + n * size) for n in range(count)]

        def text(strings: int, offset: int) -> str:
            start = sections[strings][1] + offset
            return program[start : program.index(0, start)].decode()

        for kind, at, length, strings, entries in sections:
            if kind == _SHT_DYNAMIC:
                tags = struct.iter_unpack("<qQ", program[at : at + length])
                self.libraries.update(text(strings, value) for tag, value in tags if tag == _DT_NEEDED)
            elif kind == _SHT_GNU_VERNEED:
                for _ in range(entries):
                    versions, step, next_library = struct.unpack_from("<2xH4xII", program, at)
                    version_at = at
                    for _ in range(versions):
                        version_at += step
                        name, step = struct.unpack_from("<8xII", program, version_at)
                        self.versions.add(text(strings, name))
                    at += next_library

    def other_libraries(self) -> list[str]:
        return sorted(name for name in self.libraries if not _SYSTEM_LIBRARY.fullmatch(name))

    def manylinux(self) -> str:
        """The tag of the oldest hosts that will do, without the processor."""
        glibcxx = self._newest("GLIBCXX_3.4.")
        enough = [glibc for glibc, newest in _GLIBCXX_WITH_GLIBC.items() if newest >= glibcxx]
        if not enough:
            raise ValueError(f"it needs GLIBCXX_3.4.{glibcxx}, which few hosts have")
        return f"manylinux_2_{max(self._newest('GLIBC_2.'), min(enough))}"

    def _newest(self, prefix: str) -> int:
        numbers = [name.removeprefix(prefix) for name in self.versions if name.startswith(prefix)]
        return max((int(number.split(".")[0]) for number in numbers), default=0)
