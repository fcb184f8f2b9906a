"""Packaging the frozen application as each platform's installer."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

PACKAGING_DIRECTORY = Path(__file__).resolve().parent
ROOT = PACKAGING_DIRECTORY.parent
DESKTOP_FILES = {
    "applications/sightline.desktop": PACKAGING_DIRECTORY / "linux/sightline.desktop",
    "mime/packages/sightline.xml": PACKAGING_DIRECTORY / "linux/sightline.xml",
    "icons/hicolor/scalable/apps/sightline.svg": ROOT / "resources/icon.svg",
}


@dataclass(frozen=True)
class Release:
    frozen_directory: Path  # PyInstaller's output.
    output_directory: Path
    name: str
    version: str
    is_draft: bool

    def get_output_path(self, suffix: str) -> Path:
        return self.output_directory / f"{self.name}{suffix}"


def build_deb(release: Release) -> Path:
    with TemporaryDirectory(dir=release.frozen_directory) as directory:
        root = Path(directory, "root")
        _link_program(release, root / "opt/sightline")
        _copy_files(
            DESKTOP_FILES | {"doc/sightline/copyright": PACKAGING_DIRECTORY / "licences/README.txt"}, root / "usr/share"
        )
        _copy_files({"apparmor": PACKAGING_DIRECTORY / "linux/apparmor"}, root / "opt/sightline")
        _copy_files({name: PACKAGING_DIRECTORY / "linux" / name for name in ("postinst", "postrm")}, root / "DEBIAN")
        (root / "usr/share/doc/sightline/licences").symlink_to("/opt/sightline/_internal/licences")
        (root / "usr/bin").mkdir()
        (root / "usr/bin/sightline").symlink_to("/opt/sightline/sightline")
        control = Template((PACKAGING_DIRECTORY / "linux/control").read_text()).substitute(
            version=release.version,
            architecture=subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip(),
            kibibytes=sum(path.lstat().st_size for path in root.rglob("*")) // 1024,
            depends=", ".join(_list_system_packages(root / "opt/sightline/_internal")),
        )
        (root / "DEBIAN/control").write_text(control)
        compression = ["-Zzstd", "-z1"] if release.is_draft else ["-Zxz", "-z6"]
        _run_command("dpkg-deb", "--root-owner-group", *compression, "--build", root, release.get_output_path(".deb"))
    return release.get_output_path(".deb")


def build_archive(release: Release) -> Path:
    with TemporaryDirectory(dir=release.frozen_directory) as directory:
        root = Path(directory, "sightline")
        _link_program(release, root)
        _copy_files(DESKTOP_FILES, root / "share")
        _copy_files({"menu-entry": PACKAGING_DIRECTORY / "linux/menu-entry"}, root)
        (root / "licences").symlink_to("_internal/licences")
        compression = f"--use-compress-program=zstd -T0 --long {'-1' if release.is_draft else '-12'}"
        owner = ("--owner=0", "--group=0")
        _run_command(
            "tar",
            "--create",
            *owner,
            "--sort=name",
            compression,
            "-f",
            release.get_output_path(".tar.zst"),
            "-C",
            directory,
            root.name,
        )
    return release.get_output_path(".tar.zst")


def build_inno_setup(release: Release) -> Path:
    definitions = (f"/DVersion={release.version}", f"/DProgram={release.frozen_directory / 'sightline'}")
    _run_command(
        "iscc",
        "/Qp",
        *definitions,
        f"/O{release.output_directory}",
        f"/F{release.name}",
        PACKAGING_DIRECTORY / "windows/sightline.iss",
    )
    return release.get_output_path(".exe")


def build_dmg(release: Release) -> Path:
    with TemporaryDirectory(dir=release.frozen_directory) as directory:
        # ditto preserves the code signature.
        _run_command("ditto", release.frozen_directory / "Sightline.app", Path(directory, "Sightline.app"))
        Path(directory, "Applications").symlink_to("/Applications")
        compression = ("-format", "UDZO" if release.is_draft else "ULMO")
        _run_command(
            "hdiutil",
            "create",
            "-ov",
            "-volname",
            "Sightline",
            "-srcfolder",
            directory,
            *compression,
            release.get_output_path(".dmg"),
        )
    return release.get_output_path(".dmg")


BUILDERS_BY_SYSTEM = {"linux": [build_deb, build_archive], "windows": [build_inno_setup], "macos": [build_dmg]}


def _list_system_packages(bundle_directory: Path) -> list[str]:
    package_by_library = json.loads((ROOT / "resources/debian_packages.json").read_text())
    packages = {package for library, package in package_by_library.items() if not (bundle_directory / library).exists()}
    # Ubuntu 24.04 has two packages that provide the old name, and one of them is not ALSA.
    return [{"libasound2": "libasound2t64 | libasound2"}.get(package, package) for package in sorted(packages)]


def _link_program(release: Release, target: Path) -> None:
    shutil.copytree(release.frozen_directory / "sightline", target, symlinks=True, copy_function=os.link)


def _copy_files(sources: dict[str, Path], directory: Path) -> None:
    for name, source in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, directory / name)
        (directory / name).chmod(0o755 if source.read_bytes().startswith(b"#!") else 0o644)


def _run_command(*command: str | Path) -> None:
    subprocess.run(command, check=True)
