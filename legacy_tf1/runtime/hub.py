"""`tensorflow_hub.Module`, for a module that lies in a local folder."""

import copy
import os
from collections.abc import Collection
from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime import internals

_KEYS = tf.GraphKeys
_ALWAYS_KEPT = (_KEYS.WHILE_CONTEXT, _KEYS.COND_CONTEXT, _KEYS.TABLE_INITIALIZERS)
_KEPT_IN_TRAINING = (_KEYS.UPDATE_OPS, _KEYS.REGULARIZATION_LOSSES)


class Module:
    """Makes the module's variables once, and imports its graph anew for each call."""

    def __init__(
        self, spec: Any, trainable: bool = False, name: str = "module", tags: Collection[str] = ()
    ) -> None:
        self._folder, self._is_trainable = os.fspath(spec), trainable
        self._meta = _graph_in(self._folder, set(tags or ()))
        self.variable_map: dict[str, Any] = {}
        with tf.variable_scope(None, name) as scope:
            self._name = scope.name
            for node in (node for node in self._meta.graph_def.node if node.op == "VarHandleOp"):
                self.variable_map[node.name] = tf.get_variable(
                    node.name,
                    tf.TensorShape(node.attr["shape"].shape),
                    tf.as_dtype(node.attr["dtype"].type),
                    trainable=trainable and node.name in self._trained_in_module(),
                    use_resource=True,
                )
        if self.variable_map:
            checkpoint = os.path.join(self._folder, "variables", "variables")
            tf.train.init_from_checkpoint(checkpoint, self.variable_map)

    @property
    def variables(self) -> list[Any]:
        return [self.variable_map[name] for name in sorted(self.variable_map)]

    def get_signature_names(self) -> list[str]:
        return list(self._meta.signature_def)

    def __call__(
        self, inputs: Any = None, signature: str | None = None, as_dict: bool = False
    ) -> Any:
        ends = self._meta.signature_def[signature or "default"]
        if not isinstance(inputs, dict):
            inputs = dict.fromkeys(ends.inputs, inputs)
        given = {
            end.name: tf.convert_to_tensor(inputs[key], tf.as_dtype(end.dtype))
            for key, end in ends.inputs.items()
        }
        given |= {f"{name}:0": variable.handle for name, variable in self.variable_map.items()}
        given |= {name: tf.constant(path) for name, path in self._assets().items()}
        meta = copy.deepcopy(self._meta)
        kept = (*_ALWAYS_KEPT, *(_KEPT_IN_TRAINING if self._is_trainable else ()))
        for key in set(meta.collection_def) - set(kept):
            del meta.collection_def[key]
        graph = tf.get_default_graph()
        with tf.name_scope(None):
            scope = graph.unique_name(f"{self._name}_apply_{signature or 'default'}", False)
            internals.import_scoped_meta_graph(meta, import_scope=scope, input_map=given)
        outputs = {
            key: given[end.name]
            if end.name in given
            else graph.get_tensor_by_name(f"{scope}/{end.name}")
            for key, end in ends.outputs.items()
        }
        return outputs if as_dict else outputs["default"]

    def _trained_in_module(self) -> set[str]:
        listed = self._meta.collection_def[_KEYS.TRAINABLE_VARIABLES].bytes_list.value
        names = (internals.VariableDef.FromString(text).variable_name for text in listed)
        return {name.removesuffix(":0") for name in names}

    def _assets(self) -> dict[str, str]:
        assets = [*self._meta.asset_file_def]
        for packed in self._meta.collection_def["saved_model_assets"].any_list.value:
            assets.append(internals.AssetFileDef.FromString(packed.value))
        return {
            a.tensor_info.name: os.path.join(self._folder, "assets", a.filename) for a in assets
        }


def _graph_in(folder: str, tags: set[str]) -> Any:
    file = os.path.join(folder, "saved_model.pb")
    if not os.path.isfile(file):
        raise ValueError(f"{folder} is no folder with a module. Download it, and name its folder.")
    with open(file, "rb") as stream:
        graphs = internals.SavedModel.FromString(stream.read()).meta_graphs
    for meta in (meta for meta in graphs if set(meta.meta_info_def.tags) == tags):
        return meta
    known = [sorted(meta.meta_info_def.tags) for meta in graphs]
    raise ValueError(f"{folder} has no graph with the tags {sorted(tags)}. Choose from {known}.")
