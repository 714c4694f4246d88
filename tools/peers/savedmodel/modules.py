"""Small models in plain TensorFlow 2 and 1, which test the format rather than operators."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from savedmodel.recording import Recording, fresh, integers, normal, record, save_frozen

v1 = tf.compat.v1
ROWS = tf.TensorSpec([None, 3], name="x")


class Functions(tf.Module):
    """Nested functions, variables of one name, state, a table, and several signatures."""

    def __init__(self) -> None:
        self.first = tf.Variable(normal(1, 3, 4), name="w")
        self.second = tf.Variable(normal(2, 4, 2), name="w")
        self.total = tf.Variable([1.0, 2.0, 3.0])
        self.offset = tf.constant(normal(3, 200))
        keys = tf.constant([40, -3, 7, 12, 5], tf.int32)
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(keys, normal(4, 5)), -1.0
        )

    @tf.function
    def hidden(self, x: Any) -> Any:
        return tf.tanh(x @ self.first)

    @tf.function(input_signature=[ROWS, tf.TensorSpec([], name="gain")])
    def serve(self, x: Any, gain: Any) -> Any:
        tf.debugging.assert_greater(gain, -100.0)
        y = self.hidden(x) @ self.second
        if gain > 0:
            y = y * gain + self.offset[-2:]
        return {"scores": y, "best": tf.argmax(y, 1), "label": tf.strings.as_string(y)}

    @tf.function(input_signature=[ROWS])
    def accumulate(self, x: Any) -> Any:
        before = self.total * 2
        self.total.assign_add(tf.reduce_sum(x, 0))
        return {"before": before, "after": self.total.read_value()}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32, "ids")])
    def look_up(self, ids: Any) -> Any:
        return {"found": self.table.lookup(ids), "rows": tf.gather(self.first, ids % 3)}

    @tf.function(input_signature=[ROWS])
    def sample(self, x: Any) -> Any:
        shape = [4000 * tf.shape(x)[0]]
        return {
            "uniform": tf.random.uniform(shape),
            "normal": tf.random.normal(shape),
            "stream": tf.random.normal(shape, seed=7),
            "seeded": tf.random.stateless_normal(shape, [1, 2]),
        }


def functions(folder: Path) -> None:
    m = Functions()
    signatures = {name: getattr(m, name) for name in ("accumulate", "look_up", "sample")}
    tf.saved_model.save(m, fresh(folder), signatures | {"serving_default": m.serve})
    rows = [normal(5, 2, 3), normal(6, 1, 3), normal(7, 4, 3)]
    gains = np.array([1.5, -1], np.float32)
    runs = {
        "serving_default": [{"x": x, "gain": gain} for x, gain in zip(rows, gains, strict=False)],
        "accumulate": [{"x": x} for x in rows],
        "look_up": [{"ids": np.array([5, 40, 6, -3, 99, -9, 12, 7], np.int32)}],
    }
    record(folder, runs)


def sharded(folder: Path) -> None:
    """The shards are so small that the variables are cut into slices."""
    m = tf.Module()
    m.wide, m.tall = tf.Variable(normal(1, 3, 150)), tf.Variable(normal(2, 150, 2))
    serve = tf.function(lambda x: {"y": x @ m.wide @ m.tall}, input_signature=[ROWS])
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=1000)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(m, fresh(folder), serve, options)
    record(folder, {"serving_default": [{"x": normal(3, 2, 3)}]})


def saved_directly(folder: Path) -> None:
    """Not by `export`, so the saver does not restore the variables that the signature reads."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3), keras.layers.Dense(3)])
    tf.saved_model.save(model, fresh(folder), tf.function(model, input_signature=[ROWS]))
    record(folder, {"serving_default": [{"x": normal(1, 2, 3)}]})


def refused(folder: Path) -> None:
    m = tf.Module()
    text = tf.TensorSpec([], tf.string, "text")

    def unsupported(x: Any) -> Any:
        inner = tf.function(tf.math.lgamma)(x)
        return tf.cond(x[0, 0] > 0, lambda: tf.linalg.cholesky(inner), lambda: tf.math.digamma(x))

    def writes(x: Any) -> Any:
        tf.io.write_file("written-by-the-model", tf.io.read_file("read-by-the-model"))
        return x + 1

    def runs_code(x: Any) -> Any:
        return tf.numpy_function(np.sinc, [x], tf.float32)

    signatures = {
        f.__name__: tf.function(f, input_signature=[ROWS]) for f in (unsupported, writes, runs_code)
    }
    signatures["strings"] = tf.function(tf.strings.to_number).get_concrete_function(text)
    tf.saved_model.save(m, fresh(folder), signatures)
    (folder / "fingerprint.pb").unlink()


def checks(folder: Path) -> None:
    """Each signature holds for a positive row and fails for one with a negative number."""

    def plain(x: Any) -> Any:
        tf.debugging.assert_positive(x, message="x is a size")
        return x + 1

    def numerics(x: Any) -> Any:
        return tf.debugging.check_numerics(tf.sqrt(x), "root")

    def branch(x: Any) -> Any:
        return tf.cond(x[0, 0] > 0, lambda: plain(x), lambda: x)

    def loop(x: Any) -> Any:
        for i in tf.range(3):
            tf.debugging.assert_positive(x[0, i], message="x is a size")
        return x + 1

    def unknowable(x: Any) -> Any:
        tf.debugging.assert_positive(tf.math.lgamma(x))
        return x

    everything = plain, numerics, branch, loop, unknowable
    signatures = {f.__name__: tf.function(f, input_signature=[ROWS]) for f in everything}
    tf.saved_model.save(tf.Module(), fresh(folder), signatures)
    (folder / "fingerprint.pb").unlink()


def odd_nodes(path: Path) -> None:
    """A frozen graph with TensorFlow 1's checks, and with nodes that must be refused."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 3], "x")

        def step(i: Any, total: Any) -> Any:
            with tf.control_dependencies([v1.assert_positive(x[0, i], message="x is a size")]):
                return i + 1, total + x

        tf.identity(v1.while_loop(lambda i, _: i < 3, step, [0, x])[1], "loop")
        tf.raw_ops.Cast(x=x, DstT=tf.bfloat16, Truncate=True, name="truncated")
        tf.nn.relu(x, "new_input")
        row = v1.placeholder(tf.float32, [None], "row")
        tf.identity(tf.split(row, 2)[0], "halves")
        tf.identity(tf.split(row, [1, 1])[0], "sized")
        tf.identity(tf.unstack(row, 2)[0], "unstacked")
        tf.identity(tf.dynamic_partition(row, tf.range(tf.size(row)), 2)[0], "partitioned")
        tf.transpose(x, v1.placeholder(tf.int32, [2], "order"), name="new_attribute")
    v1.enable_control_flow_v2()
    graph_def = graph.as_graph_def()
    nodes = {node.name: node for node in graph_def.node}
    nodes["new_attribute"].attr["reversed"].b = True
    nodes["new_input"].input.append("x")
    path.write_bytes(graph_def.SerializeToString(deterministic=True))


def version_1_graph() -> tuple[Any, Any, dict[str, Any]]:
    """With both kinds of variable, one in partitions, and control flow spelt as edges."""
    ids = v1.placeholder(tf.int32, [None, None], "ids")
    training = v1.placeholder(tf.bool, [], "training")
    halves = v1.fixed_size_partitioner(2)
    with v1.variable_scope("net", initializer=v1.random_normal_initializer(seed=1)):
        table = v1.get_variable("table", [7, 3], partitioner=halves, use_resource=False)
        mixer = v1.get_variable("mixer", [3, 3], use_resource=True)
    steps = tf.transpose(v1.nn.embedding_lookup(table, ids), [1, 0, 2])

    def step(state: Any, row: Any) -> Any:
        mixed = state @ mixer + row
        return v1.cond(tf.reduce_sum(row) > 0, lambda: tf.tanh(mixed), lambda: mixed * 0.5)

    states = tf.scan(step, steps, tf.zeros_like(steps[0]))
    logits = v1.cond(training, lambda: states[-1] * 2, lambda: states[-1] - states[0])
    logits = tf.identity(logits, "logits")
    return ids, training, {"logits": logits, "classes": tf.as_string(tf.argmax(logits, 1))}


def version_1(folder: Path) -> None:
    """As an estimator exports it; and the same graph frozen."""
    runs = [
        {"ids": integers(1, 0, 7, 2, 4), "training": np.bool_(False)},
        {"ids": integers(2, 0, 7, 3, 2), "training": np.bool_(True)},
    ]
    recording = Recording(folder)
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        ids, training, outputs = version_1_graph()
        session.run(v1.global_variables_initializer())
        inputs = {"ids": ids, "training": training}
        builder = v1.saved_model.Builder(fresh(folder))
        predict = v1.saved_model.predict_signature_def
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"predict": predict(inputs, outputs)}
        )
        for run, feeds in enumerate(runs):
            recording.add(
                "predict",
                run,
                feeds,
                session.run(outputs, {inputs[k]: v for k, v in feeds.items()}),
            )
        frozen = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["logits"]
        )
    v1.enable_control_flow_v2()
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [None, 3], "x")
        builder.add_meta_graph(["gpu", "serve"], {"serving_default": predict({"x": x}, {"y": -x})})
    builder.save()
    recording.save()
    save_frozen(folder.with_name("frozen_1.pb"), frozen, ["logits"], runs)


def frozen_2(path: Path) -> None:
    """Freezing inlines the functions, and lowers While to TensorFlow 1's nodes."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((None, 3)), keras.layers.GRU(2, return_sequences=True)])
    function = tf.function(model).get_concrete_function(tf.TensorSpec([None, None, 3], name="x"))
    graph = convert_variables_to_constants_v2(function).graph.as_graph_def()
    graph.ClearField("debug_info")
    save_frozen(path, graph, ["Identity"], [{"x": normal(1, 2, 4, 3)}, {"x": normal(2, 1, 1, 3)}])


def foreign(folder: Path) -> None:
    """TensorFlow's other files, which get advice."""
    Path(fresh(folder)).mkdir()
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.save(folder / "model.keras")
    model.save(folder / "model.h5")
    double = tf.function(lambda x: x * 2).get_concrete_function(ROWS)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([double], tf.Module())
    (folder / "model.tflite").write_bytes(converter.convert())
    tf.train.Checkpoint(w=tf.Variable(1.0)).write(str(folder / "checkpoint" / "ckpt"))
    tf.io.write_graph(double.graph.as_graph_def(), str(folder), "graph.pbtxt")
