"""Tree ensembles of any library, compiled to one fast predictor."""

from zoo.trees.compiled import CompiledTrees, compile_trees
from zoo.trees.convert import NotCompilable, to_forest
from zoo.trees.forest import Forest

__all__ = ["CompiledTrees", "Forest", "NotCompilable", "compile_trees", "to_forest"]
