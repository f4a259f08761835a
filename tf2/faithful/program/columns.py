"""Turns `tf.feature_column`s into a network's input or a linear model, under TF1's names."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tf2.faithful.program import initializers, internals
from tf2.faithful.program.context import remembered, store
from tf2.faithful.program.scopes import scope
from tf2.faithful.program.weights import weight


class _State:
    """Creates the weights that a column asks for in the current scope, and keeps its table."""

    def __init__(self) -> None:
        self._weights: dict[tuple[Any, str], Any] = {}
        self._tables: dict[tuple[Any, str], Any] = remembered("tables", dict)

    def create_variable(
        self, feature_column: Any, name: str, shape: Any, dtype: Any = None, **options: Any
    ) -> tf.Variable:
        made = weight(name, shape, dtype, options["initializer"], None, options["trainable"])
        self._weights[feature_column.name, name] = made
        return made

    def get_variable(self, feature_column: Any, name: str) -> tf.Variable:
        return self._weights[feature_column.name, name]

    def add_resource(self, feature_column: Any, name: str, resource: Any) -> None:
        self._tables[feature_column.name, name] = resource
        store().tables.append(resource)

    def has_resource(self, feature_column: Any, name: str) -> bool:
        return (feature_column.name, name) in self._tables

    def get_resource(self, feature_column: Any, name: str) -> Any:
        return self._tables[feature_column.name, name]


class _SharedEmbedding:
    """The table of several columns. It is created in the scope of the first that uses it."""

    def __init__(self, name: str, shape: list[int], initializer: Any, trainable: bool) -> None:
        self._name, self.dimension = name, shape[1]
        self._settings = shape, tf.float32, initializer, None, trainable

    @property
    def embedding_weights(self) -> tf.Variable:
        known = store().collections[self._name]
        if not known:
            known.append(weight("embedding_weights", *self._settings))
        return known[0]


def shared_embedding_columns(
    categorical_columns: Any,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    shared_embedding_collection_name: str | None = None,
    max_norm: Any = None,
    trainable: bool = True,
) -> list[Any]:
    names = sorted(column.name for column in categorical_columns)
    name = shared_embedding_collection_name or "_".join([*names, "shared_embedding"])
    first = initializer or initializers.truncated_normal(0.0, dimension**-0.5)
    table = _SharedEmbedding(
        name, [categorical_columns[0].num_buckets, dimension], first, trainable
    )
    kind = internals.SharedEmbeddingColumn
    return [kind(column, table, combiner, max_norm) for column in categorical_columns]


def _in_order(columns: Any) -> list[Any]:
    listed = [columns] if hasattr(columns, "name") else columns
    return sorted(listed, key=lambda column: column.name)


def _dense(column: Any, cache: Any, state: _State) -> tf.Tensor:
    column.create_state(state)
    values = column.get_dense_tensor(cache, state)
    return tf.reshape(values, [tf.shape(values)[0], column.variable_shape.num_elements()])


def _scope_name(column: Any) -> str:
    shared = getattr(column, "shared_embedding_column_creator", None)
    return shared._name if shared else column.name


def input_layer(features: Mapping[str, Any], feature_columns: Iterable[Any]) -> tf.Tensor:
    """Joins the columns' values in the order of their names."""
    cache, state, parts = internals.FeatureTransformationCache(features), _State(), []
    with scope(None, "input_layer"):
        for column in _in_order(feature_columns):
            with scope(None, _scope_name(column)):
                parts.append(_dense(column, cache, state))
    return tf.concat(parts, 1)


def linear_model(
    features: Mapping[str, Any],
    feature_columns: Iterable[Any],
    units: int = 1,
    sparse_combiner: str = "sum",
) -> tf.Tensor:
    cache, state, sums = internals.FeatureTransformationCache(features), _State(), []
    zeros = initializers.zeros()
    with scope(None, "linear_model"):
        for column in _in_order(feature_columns):
            with scope(None, column.name):
                if not isinstance(column, internals.CategoricalColumn):
                    values = _dense(column, cache, state)
                    sums.append(values @ weight("weights", [values.shape[1], units], None, zeros))
                    continue
                table = weight("weights", [column.num_buckets, units], None, zeros)
                ids, shares = (
                    own if own is None else tf.sparse.reshape(own, [tf.shape(own)[0], -1])
                    for own in column.get_sparse_tensors(cache, state)
                )
                sums.append(tf.nn.safe_embedding_lookup_sparse(table, ids, shares, sparse_combiner))
        return tf.nn.bias_add(tf.add_n(sums), weight("bias_weights", [units], None, zeros))
