"""Rules of the source's layout that the import contracts in pyproject.toml cannot state."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import netloupe


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("netloupe", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_no_two_classes_have_one_name():
    trees = (ast.parse(f.read_bytes()) for f in Path(netloupe.__file__).parent.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
