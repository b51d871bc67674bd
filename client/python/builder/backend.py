"""Builds the wheel, for pip (PEP 517) and for `npm run wheel`. It needs no package, so it needs no index.

A Node that is self-contained goes into the wheel, which is then for any Linux host that is recent enough. From
source, pip also takes any other Node, such as conda's: that wheel names its path, and is tagged for this machine alone.
"""

import base64
import csv
import hashlib
import io
import json
import re
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path
from typing import Any

from runtime import PROJECT, BuildError, Node, app_files, app_licences, compile_project

SOURCE = PROJECT / "client/python"
RUNTIME = "h5coord_runtime"
#: What the wheel holds, by name: a file, or a text.
Contents = dict[str, Path | str]

_FIELDS = {
    "name": "Name",
    "version": "Version",
    "description": "Summary",
    "requires-python": "Requires-Python",
}
_LISTS = {"dependencies": "Requires-Dist", "classifiers": "Classifier"}
_OTHER_KEYS = {"license", "optional-dependencies", "scripts", "entry-points"}


def _metadata(project: dict[str, Any], licences: list[str]) -> str:
    if unknown := project.keys() - _FIELDS.keys() - _LISTS.keys() - _OTHER_KEYS:
        raise BuildError(f"{__file__} does not know {sorted(unknown)} of pyproject.toml")
    lines = ["Metadata-Version: 2.4", *(f"{field}: {project[key]}" for key, field in _FIELDS.items())]
    # Not an SPDX expression, which would have to cover all that is packed.
    lines += [f"License: {project['license']}", *(f"License-File: {name}" for name in licences)]
    lines += [f"{field}: {value}" for key, field in _LISTS.items() for value in project[key]]
    for extra, requirements in project.get("optional-dependencies", {}).items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {requirement}; extra == "{extra}"' for requirement in requirements]
    lines += ["Description-Content-Type: text/markdown", "", (PROJECT / "README.md").read_text("utf-8")]
    return "\n".join(lines)


def _entry_points(project: dict[str, Any]) -> str:
    groups = {"console_scripts": project["scripts"], **project.get("entry-points", {})}
    return "\n".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in groups.items()
    )


def _write(folder: str, platform: str, contents: Contents, licences: dict[str, Path]) -> Path:
    project = tomllib.loads((SOURCE / "pyproject.toml").read_text("utf-8"))["project"]
    release, tag = f"{project['name']}-{project['version']}", f"py3-none-{platform}"
    licences = {"LICENSE": PROJECT / "LICENSE", **licences}
    info: Contents = {
        **{f"licenses/{name}": path for name, path in licences.items()},
        "METADATA": _metadata(project, sorted(licences)),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: h5coord\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": _entry_points(project),
    }
    entries = sorted(contents.items()) + [
        (f"{release}.dist-info/{name}", info[name]) for name in sorted(info)
    ]
    path = Path(folder, f"{release}-{tag}.whl").resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished, record = path.with_suffix(".part"), io.StringIO()
    with zipfile.ZipFile(unfinished, "w") as wheel:

        def add(name: str, data: bytes) -> None:
            # With a fixed time and mode, the same files give the same wheel.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name == f"{RUNTIME}/node" else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)

        for name, content in entries:
            data = content.read_bytes() if isinstance(content, Path) else content.encode()
            add(name, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            csv.writer(record).writerow([name, f"sha256={digest}", len(data)])
        add(f"{release}.dist-info/RECORD", f"{record.getvalue()}{release}.dist-info/RECORD,,\r\n".encode())
    return unfinished.replace(path)


def _python_files(package: str) -> Contents:
    paths = [
        *(SOURCE / package).rglob("*.py"),
        *(SOURCE / package).rglob("*.pyi"),
        SOURCE / package / "py.typed",
    ]
    return {str(path.relative_to(SOURCE)): path for path in paths}


def _runtime_files(*, node: Path | str, app: Path | str) -> Contents:
    paths = json.dumps({"node": str(node), "app": str(app)}, ensure_ascii=False)
    return _python_files(RUNTIME) | {f"{RUNTIME}/installed.json": paths}


def _this_platform() -> str:
    return re.sub(r"[-.]", "_", sysconfig.get_platform())


def pack(folder: str, node: Node, *, must_be_portable: bool) -> Path:
    """Of what has been compiled."""
    app, licences = app_files(node), app_licences(node)
    contents = _python_files("h5coord") | {f"{RUNTIME}/{name}": path for name, path in app.items()}
    try:
        platform = node.portable_tag(app)
    except ValueError as reason:
        problem = f"{node.program} cannot go into a wheel: {reason}."
        if must_be_portable:
            raise BuildError(
                f'{problem} Put a Linux build from nodejs.org first on the PATH, or run "pip install ." '
                "to use this Node where it is."
            ) from None
        print(f"{problem} This installation will run it from there.", file=sys.stderr)
        return _write(
            folder, _this_platform(), contents | _runtime_files(node=node.program, app="app"), licences
        )
    contents |= _runtime_files(node="node", app="app") | {f"{RUNTIME}/node": node.program}
    return _write(folder, platform, contents, licences | {"node/LICENSE": node.licence()})


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    node = Node.on_path()
    compile_project()
    return pack(wheel_directory, node, must_be_portable=False).name


def build_editable(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """`pip install -e` runs the clone's Python source and its `dist/`."""
    node = Node.on_path()
    compile_project()
    contents = _runtime_files(node=node.program, app=PROJECT) | {"h5coord.pth": f"{SOURCE}\n"}
    return _write(wheel_directory, _this_platform(), contents, {}).name


class UnsupportedOperation(Exception):
    """PEP 517 gives it this name."""


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("The source of h5coord is its git repository. Build only the wheel.")


if __name__ == "__main__":
    print(pack(sys.argv[1], Node.on_path(), must_be_portable=True))
