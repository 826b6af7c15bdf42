"""Build mubench, install it into clean environments outside the checkout, and run it there.

    ./dev python .ci/check_install.py [--versions locked|newest|oldest] [CASE ...]

The cases are the ways to install and the extras; the default is all of them. `git` installs the last commit.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = shutil.which("uv", path=ROOT / ".uv" / "bin") or "uv"
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = list(SETTINGS["project"]["optional-dependencies"])
CASES = ["wheel", "sdist", "git", "read-only", *EXTRAS]


def run(*command, cwd=ROOT, **options):
    return subprocess.run(list(map(str, command)), check=True, cwd=cwd, **options)


def check_archives(wheel, sdist):
    """The wheel holds the package's sources, stubs and templates; neither archive holds anything that git ignores."""
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", capture_output=True, text=True)
    files = {name for name in listed.stdout.splitlines() if (ROOT / name).exists()}
    with zipfile.ZipFile(wheel) as archive:
        packaged = {f"src/{name}" for name in archive.namelist() if ".dist-info/" not in name}
    if differing := packaged ^ {name for name in files if name.startswith("src/")}:
        sys.exit(f"The wheel and src/ differ in {sorted(differing)}")
    with tarfile.open(sdist) as archive:
        shipped = {member.name.split("/", 1)[1] for member in archive if member.isfile()}
    if stray := shipped - files - {"PKG-INFO"}:
        sys.exit(f"The sdist holds {sorted(stray)}")


def install(requirement, extra, versions, folder):
    """Make an environment with one requirement, and return its Python."""
    run(UV, "venv", "--quiet", "--no-project", "--python", sys.executable, folder / "venv")
    python = folder / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
    uv_install = [UV, "pip", "install", "--quiet", "--python", python]
    if versions == "newest":  # by plain pip, whose resolver can choose otherwise than uv's
        run(*uv_install, "pip")
        run(python, "-m", "pip", "install", "--quiet", "--no-compile", requirement, cwd=folder)
        return python
    pins = ["--quiet", "--no-annotate", "--output-file", folder / "pins.txt", *(["--extra", extra] if extra else [])]
    if versions == "locked":
        run(UV, "export", "--locked", "--no-dev", "--no-emit-project", "--no-hashes", *pins)
    else:
        run(UV, "pip", "compile", "pyproject.toml", "--python", python, "--resolution", "lowest-direct", *pins)
    run(*uv_install, "--constraint", "pins.txt", requirement, cwd=folder)
    return python


def forbid_caches(package):
    """Put a file wherever a cache folder would go. Permissions would not stop root."""
    for folder in {source.parent for source in package.rglob("*.py")}:
        (folder / "__pycache__").touch()


def check(case, versions, wheel, sdist):
    extra = case if case in EXTRAS else None
    sources = {"sdist": sdist, "git": f"git+{ROOT.as_uri()}"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python = install(f"{wheel}[{extra}]" if extra else sources.get(case, wheel), extra, versions, folder)
        if case == "read-only":
            forbid_caches(next(folder.glob("venv/**/site-packages/mubench")))
        jobs = [extra] if extra else ["main", "api"] if case == "wheel" else ["main"]
        user = {"MPLBACKEND": "agg", "XDG_CACHE_HOME": str(folder / "cache")}
        run(python, "-I", ROOT / ".ci" / "installed_jobs.py", *jobs, cwd=folder, env=os.environ | user)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--versions", choices=["locked", "newest", "oldest"], default="locked", help="of dependencies")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {CASES}")
    failed = []
    with tempfile.TemporaryDirectory() as dist:
        run(UV, "build", "--quiet", "--out-dir", dist)  # the wheel is built from the sdist
        (wheel,), (sdist,) = Path(dist).glob("*.whl"), Path(dist).glob("*.tar.gz")
        check_archives(wheel, sdist)
        for case in arguments.cases or CASES:
            start = time.monotonic()
            try:
                check(case, arguments.versions, wheel, sdist)
            except subprocess.CalledProcessError:
                failed.append(case)
            print(f"{case}: {'FAILED' if case in failed else 'ok'} in {time.monotonic() - start:.0f} s", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
