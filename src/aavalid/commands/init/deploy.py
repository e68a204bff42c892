"""The recipes that run a catalog each night in a fresh container: on a Prefect worker, or in GitHub Actions."""

import io
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from ruamel.yaml import YAML
from ruamel.yaml.tokens import ScalarToken
from sqlalchemy import URL

from aavalid.catalog.loading import load_catalog
from aavalid.catalog.variables import VARIABLE
from aavalid.errors import SettingsError
from aavalid.sources.warehouse.urls import dialect_of, parse_url
from aavalid.storage.location import BucketUrl, checkout_of, parse_location

BUCKET_VARIABLE = "AAVALID_BUCKET"
REQUIREMENTS_NAME = "aavalid-requirements.txt"
_NO_REPOSITORY = "REPOSITORY_URL"


@dataclass(frozen=True)
class Project:
    catalog: Path
    catalog_text: str
    scheme: str
    """Of the bucket that holds the history."""
    warehouse: URL
    has_dbt: bool

    @classmethod
    def existing(cls, path: Path) -> "Project":
        """Refuses a catalog that keeps its history or its report on a disk, since each run would lose them."""
        catalog = load_catalog(path)
        if not (isinstance(catalog.history, BucketUrl) and isinstance(catalog.report_dir, BucketUrl)):
            raise SettingsError(
                f"{path} keeps its history or its report on a disk, which each run would lose. Set `history` and "
                "`report_dir` to URLs in a bucket, such as s3://bucket/path/history.duckdb and s3://bucket/path/site. "
                "`aavalid copy-history` moves the history that you have."
            )
        url = parse_url(catalog.warehouse.get_secret_value())
        return cls(path, path.read_text("utf-8", "replace"), catalog.history.scheme, url, catalog.dbt is not None)


@dataclass(frozen=True)
class Recipe:
    files: dict[Path, str]
    optional_files: dict[Path, str]
    """Where one exists, it is kept."""
    steps: list[str]
    """What is left for the user to do."""


def parse_bucket(url: str) -> BucketUrl:
    try:
        location = parse_location(url)
    except ValueError as error:
        raise SettingsError(f"--bucket: {error}") from None
    if not isinstance(location, BucketUrl):
        raise SettingsError("--bucket needs a URL, such as s3://bucket/path, gs://bucket/path or az://container/path")
    return location


def storage_keys(bucket: BucketUrl | None) -> dict[str, str]:
    root = bucket or f"${{{BUCKET_VARIABLE}}}"
    return {"history": f"{root}/history.duckdb", "report_dir": f"{root}/site"}


def recipe(kind: str, project: Project, local_deployments: str) -> Recipe:
    """`kind` is worker or github. The worker's deployments are those of `local_deployments`, the plain prefect.yaml."""
    folder = project.catalog.parent
    root = _repository_root(folder)
    catalog, requirements = (
        (folder.resolve() / name).relative_to(root.resolve()).as_posix()
        for name in (project.catalog.name, REQUIREMENTS_NAME)
    )
    variables = list(_variables(project.catalog_text))
    requirement, install_steps = _requirement(project)
    steps = []
    fields: dict[str, Any] = {"requirements": requirements, "variables": sorted({name for name, _ in variables})}
    if kind == "worker":
        fields["deployments"] = _deployments(local_deployments, catalog)
        fields["repository"] = _remote(root) or _NO_REPOSITORY
        templates = {folder / "prefect.yaml": "prefect.yaml.j2"}
        if fields["repository"] == _NO_REPOSITORY:
            steps.append(f"In prefect.yaml, replace {_NO_REPOSITORY} with the address that workers clone this from.")
    else:
        fields |= {
            "python": f"{sys.version_info.major}.{sys.version_info.minor}",
            "scheme": project.scheme,
            "has_dbt": project.has_dbt,
            "catalog_option": [] if catalog == "aavalid.yaml" else ["--catalog", catalog],
            # A pull request's code gets no secret that the catalog can do without, such as an alert's URL.
            "required_variables": sorted({name for name, has_default in variables if not has_default}),
        }
        templates = {root / f".github/workflows/aavalid-{job}.yaml": f"{job}.yaml.j2" for job in ("nightly", "gate")}
    files = {path: _TEMPLATES.get_template(name).render(fields) for path, name in templates.items()}
    for context, label in (("secrets", "secrets"), ("vars", "variables")):
        if names := sorted(set(re.findall(rf"\$\{{\{{ {context}\.(\w+)", "".join(files.values())))):
            steps.append(f"In the repository's settings, add the Actions {label} {', '.join(names)}.")
    if not (folder / REQUIREMENTS_NAME).exists():
        steps += install_steps
    return Recipe(files, {folder / REQUIREMENTS_NAME: f"{requirement}\n"}, steps)


def _deployments(local_deployments: str, catalog: str) -> str:
    """The sections of the plain prefect.yaml that a worker's recipe shares, with the catalog's path in the clone."""
    yaml, text = YAML(), io.StringIO()
    yaml.preserve_quotes = True
    yaml.indent(sequence=4, offset=2)
    sections = yaml.load(local_deployments)
    for deployment in sections["deployments"]:
        deployment["parameters"]["catalog"] = catalog
    yaml.dump({name: sections[name] for name in ("definitions", "deployments")}, text)
    return text.getvalue()


def _variables(catalog_text: str) -> Iterator[tuple[str, bool]]:
    """Each environment variable that the catalog names outside comments, and whether it has a default there."""
    for token in YAML().scan(catalog_text):
        if isinstance(token, ScalarToken):
            yield from ((match[1], match[2] is not None) for match in VARIABLE.finditer(token.value))


def _requirement(project: Project) -> tuple[str, list[str]]:
    """This very version of aavalid, from where it was installed (PEP 610), and any step that this leaves."""
    # A checkout on the import path has metadata too, but no record of an origin.
    installed = max(distributions(name="aavalid"), key=lambda found: bool(found.read_text("direct_url.json")))
    wanted = [dialect_of(project.warehouse), *(["dbt"] if project.has_dbt else [])]
    extras = [extra for extra in wanted if extra in installed.metadata.get_all("Provides-Extra", [])]
    name = f"aavalid[{','.join(extras)}]" if extras else "aavalid"
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not origin:
        return f"{name}=={installed.version}", [f"Add the package index that has aavalid to {REQUIREMENTS_NAME}."]
    if vcs := origin.get("vcs_info"):
        return f"{name} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}", []
    step = f"{REQUIREMENTS_NAME} names a path on this machine. Replace it with a git or wheel URL that runs can reach."
    return f"{name} @ {origin['url']}", [step] if origin["url"].startswith("file:") else []


def _repository_root(folder: Path) -> Path:
    """Outside a repository, the folder is taken for the root of a future one."""
    root = checkout_of(folder.resolve() / REQUIREMENTS_NAME)
    return root if root and root != folder.resolve() else folder


def _remote(root: Path) -> str | None:
    """Without the token that an HTTPS remote may hold."""
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "-C", str(root), "config", "--local", "remote.origin.url"]
        url = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        return re.sub(r"^(https?://)[^/]*@", r"\1", url)
    return None


# Prefect and GitHub both use Jinja's usual braces themselves.
_TEMPLATES = Environment(
    loader=PackageLoader("aavalid.commands.init", "recipes"),
    block_start_string="<%",
    block_end_string="%>",
    variable_start_string="<<",
    variable_end_string=">>",
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=StrictUndefined,
)
_TEMPLATES.filters["command"] = shlex.join
