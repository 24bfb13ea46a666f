"""Local stacks have every package, so only this shows an import, even a late one, that fails once deployed."""

import ast
import copy
import re
import sys
from functools import cache
from importlib import import_module
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path

import grimp
import pytest
from tests.aws.programs import run

from stretto.base import seams
from stretto.connectors import kind
from stretto.project.compiled.connector_manifest import Connector
from stretto.project.schema.connector_kinds import KINDS
from stretto_infra import blueprint, bundled
from stretto_infra.aws.packaging.layers import Bundle

# Late imports, each with the only functions that get to it. Only lint and synth translate a schedule.
LATE_IMPORTS = {
    ("stretto.project.schema.connector_cron", "cronsim"): (),
    ("stretto.connectors.webhook", "stretto.connectors.end_users"): ("trigger", "sync"),
    # Only with `sign_in`, which adds the layer. tests/http/test_sign_in_settings.py checks that.
    ("stretto.features.access.oidc", "jwt"): (),
}
# The worker imports these by name, or a project's code does.
LOADED_BY_THE_WORKER = ["stretto.guardrails", "stretto.tools"]


def wired_imports(graph):
    """A module that holds one of the lazy tables can load all of its entries."""
    for reader in graph.find_modules_that_directly_import(seams.__name__) - {"stretto.wiring"}:
        for table in vars(import_module(reader)).values():
            if isinstance(table, seams.LazyTable):
                yield from ((reader, entry.partition(":")[0]) for entry in table.entries)
            if isinstance(table, seams.Builtins):
                yield from ((reader, module) for module in table.modules.values())


def kinds():
    """A connector of each type and mode, without the kind that another test adds."""
    named = ((type, mode) for type, modes in KINDS.items() for mode in modes if modes[mode].startswith("stretto."))
    return [kind.of(Connector(type, type, mode, {}, [])) for type, mode in named]


def package_of(connector):
    """The module, or the package, that has all the modes of its type."""
    return ".".join(type(connector).__module__.split(".")[:3])


def late_imports(graph, package):
    """Yield the importer and the imported module wherever the package imports something only inside functions."""
    for module in {package, *graph.find_descendants(package)}:
        tree = ast.parse(Path(find_spec(module).origin).read_bytes())
        bodies = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
        inside = {line for body in bodies for line in range(body.lineno, body.end_lineno + 1)}
        for imported in graph.find_modules_directly_imported_by(module):
            details = graph.get_import_details(importer=module, imported=imported)
            if details and all(detail["line_number"] in inside for detail in details):
                yield module, imported


def lacking(graph, module, layers):
    """Yield a chain of imports for each package that the module can reach, and that the layers do not hold."""
    folders = set(layers) - {"manifest", "project"}
    held = {pin.partition("==")[0] for layer in folders for pin in bundled.requirements(layer).read_text().split()}
    for reached in {module, *graph.find_upstream_modules(module)}:
        if reached.startswith("stretto") or reached in sys.stdlib_module_names:
            continue
        if held.isdisjoint(re.sub(r"[-_.]+", "-", name).lower() for name in providers().get(reached, ())):
            yield " -> ".join(graph.find_shortest_chain(module, reached) if reached != module else [module])


providers = cache(packages_distributions)


@pytest.fixture(scope="module")
def whole_graph():
    options = {"include_external_packages": True, "exclude_type_checking_imports": True, "cache_dir": None}
    return grimp.build_graph("stretto", "stretto_functions", **options)


@pytest.fixture(scope="module")
def graph(whole_graph):
    """Without the late imports of the kinds that have a layer, which only their own function gets to."""
    graph = copy.deepcopy(whole_graph)
    for package in {package_of(connector) for connector in kinds() if connector.layer}:
        for importer, imported in late_imports(whole_graph, package):
            graph.remove_import(importer=importer, imported=imported)
    for (importer, imported), functions in LATE_IMPORTS.items():
        graph.remove_import(importer=importer, imported=imported)
        for function in functions:
            graph.add_import(importer=f"stretto_functions.{function}", imported=imported)
    for package in LOADED_BY_THE_WORKER:
        for module in {package, *graph.find_descendants(package)}:
            graph.add_import(importer="stretto_functions.worker", imported=module)
    for importer, imported in list(wired_imports(graph)):
        graph.add_import(importer=importer, imported=imported)
    for connector in kinds():
        graph.add_import(importer="stretto.connectors.kind", imported=type(connector).__module__)
    # Importing a module runs its package's __init__.py.
    for module in [module for module in graph.modules if "." in module]:
        graph.add_import(importer=module, imported=module.rpartition(".")[0])
    return graph


def test_each_function_imports_only_what_its_layers_hold(graph, tmp_path):
    bundle, functions = Bundle(tmp_path, uses_mcp=True), (*blueprint.FUNCTIONS, *blueprint.OPTIONAL_FUNCTIONS)
    assert [chain for spec in functions for chain in lacking(graph, spec.module, bundle.layers_of(spec.name))] == []


def test_a_kinds_layer_holds_what_it_imports_late(whole_graph, graph, tmp_path):
    for connector in (connector for connector in kinds() if connector.layer):
        layers = Bundle(tmp_path, connectors=[connector]).layers_of(connector.function)
        late = [imported for _, imported in late_imports(whole_graph, package_of(connector))]
        assert [chain for module in late for chain in lacking(graph, module, layers)] == [], connector.type
        assert connector.layer in layers and late


def test_loading_the_kinds_imports_none_of_their_layers():
    loaded = ", ".join(sorted({type(connector).__module__ for connector in kinds()}))
    modules = run(sys.executable, "-c", f"import sys, {loaded}; print(*sys.modules)").stdout.split()
    assert not {"imapclient", "confluent_kafka", "psycopg", "mcp"} & set(modules)


def test_end_hooks_reach_the_functions_that_end_runs_and_kinds_only_the_worker(graph):
    def loaders_of(module):
        functions = (*blueprint.FUNCTIONS, *blueprint.OPTIONAL_FUNCTIONS)
        return {function.name for function in functions if module in graph.find_upstream_modules(function.module)}

    assert loaders_of("stretto.features.browser.browsers") >= {"worker", "reaper", "api"}
    for table in (seams.RUN_KINDS, seams.TOOL_KINDS, seams.TOOL_SOURCES):
        for entry in table.entries:
            assert loaders_of(entry.partition(":")[0]) == {"worker"}, entry
