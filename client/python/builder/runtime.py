"""The part of the wheel that is not Python: the compiled programs, the npm packages that they load, and Node."""

import json
import platform
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from elf import MAGIC, Needs

PROJECT = Path(__file__).resolve().parents[3]

#: Files to pack, by their names in the wheel's folder.
Files = dict[str, Path]

_LOADED = {".js", ".cjs", ".mjs", ".json", ".node", ".so", ".wasm"}
_UNUSED_FOLDERS = {"node_modules", "test", "tests", "benchmarks", "doc", "docs", "example", "examples"}
_UNUSED_FILES = {"libH5Zbitgroom.so", "libH5Zbitround.so", "libH5Zjpeg.so"}
#: The build has joined these into `dist/`, so only their licences are packed.
_JOINED = {"zod"}
#: These hold the compiled part of another package, under its licence.
_PARTS = {"@koromix/koffi-": "koffi", "@msgpackr-extract/": "msgpackr-extract"}


class BuildError(SystemExit):
    """Ends the build with its message, and no traceback."""


@dataclass(frozen=True)
class Node:
    program: Path
    platform: str
    arch: str

    @staticmethod
    def on_path() -> "Node":
        """It is asked where it is, since the PATH may have only a version manager's stand-in."""
        if not shutil.which("node"):
            raise BuildError(
                "Building h5coord needs Node.js 20.19, 22.12 or later on the PATH. A wheel that is built needs none."
            )
        question = "JSON.stringify([process.execPath, process.platform, process.arch])"
        program, system, arch = json.loads(subprocess.check_output(["node", "-p", question]))
        return Node(Path(program), system, arch)

    def licence(self) -> Path:
        """As the archives of nodejs.org and the packages made from them place it."""
        prefix = self.program.parents[1]
        for place in ("LICENSE", "share/doc/node/LICENSE", "share/doc/nodejs/LICENSE"):
            path = prefix / place
            if path.is_file() and path.read_bytes().startswith(b"Node.js is licensed"):
                return path
        raise ValueError(f"its LICENSE is not in {prefix}")

    def portable_tag(self, app: Files) -> str:
        """The platform tag of a wheel with this Node and those files. Raises `ValueError` if it cannot have one."""
        needs = Needs()
        needs.add(self.program.read_bytes())
        for path in app.values():
            if path.suffix == ".node" and (addon := path.read_bytes()).startswith(MAGIC):
                needs.add(addon)
        if others := needs.other_libraries():
            raise ValueError(f"it needs {', '.join(others)}, which other hosts may lack")
        self.licence()
        return f"{needs.manylinux()}_{platform.machine()}"


def compile_project() -> None:
    if subprocess.run(["node", "scripts/ready.js"], cwd=PROJECT).returncode != 0:
        raise BuildError(
            "The coordinator could not be compiled. It needs Node.js 20.19, 22.12 or later, with npm."
        )
    if subprocess.run(["npm", "run", "--silent", "viewer"], cwd=PROJECT).returncode != 0:
        raise BuildError('The page of "h5coord view" could not be built.')


def _packages(node: Node) -> dict[str, Path]:
    """The npm packages that the programs load on this platform, by name."""
    locked = json.loads((PROJECT / "package-lock.json").read_text())["packages"]
    return {
        place.removeprefix("node_modules/"): PROJECT / place
        for place, entry in locked.items()
        if place
        and not (entry.get("dev") or entry.get("devOptional"))
        and node.platform in entry.get("os", [node.platform])
        and node.arch in entry.get("cpu", [node.arch])
    }


def _is_loaded(name: Path) -> bool:
    is_for_other_libc = "musl" in str(name) and platform.libc_ver()[0] == "glibc"
    is_unused = name.name in _UNUSED_FILES or not _UNUSED_FOLDERS.isdisjoint(name.parts)
    return name.suffix in _LOADED and not is_unused and not is_for_other_libc


def app_files(node: Node) -> Files:
    """Laid out as the npm package is."""
    paths = [
        PROJECT / "package.json",
        *PROJECT.glob("coordinator/server/page/*"),
        *PROJECT.glob("viewer/dist/*"),
    ]
    paths += [path for path in PROJECT.glob("dist/**/*") if path.suffix in _LOADED]
    if not {PROJECT / "dist/cli/main.js", PROJECT / "viewer/dist/page.js"} <= set(paths):
        raise BuildError('The programs are not compiled. Run "npm run wheel".')
    for name, folder in _packages(node).items():
        if not folder.is_dir():
            raise BuildError(f'The npm package {name} is missing. Run "npm ci --include=optional".')
        if name not in _JOINED:
            paths += [path for path in folder.rglob("*") if _is_loaded(path.relative_to(folder))]
    return {f"app/{path.relative_to(PROJECT)}": path for path in paths if path.is_file()}


def app_licences(node: Node) -> Files:
    licences = {f"codecs/{path.name}": path for path in Path(__file__).with_name("licenses").glob("*")}
    # The lock file lists h5wasm for development only, but the build has joined it into the simulator.
    packages = _packages(node) | {"h5wasm": PROJECT / "node_modules/h5wasm"}
    licences["viewer/licenses.txt"] = PROJECT / "viewer/dist/licenses.txt"
    for name in packages:
        whole = next((whole for prefix, whole in _PARTS.items() if name.startswith(prefix)), name)
        starts = ("licen", "copying", "copyright", "notice")
        found = [path for path in packages[whole].rglob("*") if path.name.lower().startswith(starts)]
        if not found:
            raise BuildError(f"The npm package {name} has no licence file, so it cannot be packed.")
        licences |= {
            f"npm/{name}/{path.relative_to(packages[whole])}": path for path in found if path.is_file()
        }
    return licences
