#!/usr/bin/env python3
"""Compares tenon with scikit-learn, XGBoost and LightGBM, on the ONNX that their converters write.

    tools/peers/check_classical.py BUILD_DIR [WORD]

It needs requirements-classical.txt, fits each model to seeded data, and prints TAP. WORD picks the
models that have it in their names. Labels must be equal, and numbers within 1e-4 of the largest.
"""

import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from plans import Plan
from sklearn import (
    base,
    calibration,
    cluster,
    compose,
    datasets,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

ROWS, FEATURES, TOLERANCE = 400, 8, 1e-4
OPSETS = {"": 21, "ai.onnx.ml": 3}


def make_data(rows: int, features: int, classes: int) -> tuple[Any, Any]:
    """With 0 classes, the targets are real."""
    if classes:
        shape = {"n_informative": features // 2, "n_classes": classes}
        x, y = datasets.make_classification(rows, features, random_state=0, **shape)
    else:
        x, y = datasets.make_friedman1(rows, features, noise=1, random_state=0)
    return x.astype(np.float32), y


def convert(model: Any, x: Any, **options: Any) -> Any:
    types = [("X", FloatTensorType([None, x.shape[1]]))]
    if isinstance(model, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(model, initial_types=types)
    if isinstance(model, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(model, initial_types=types, **options)
    return skl2onnx.to_onnx(model, x[:1], options=options or None, target_opset=OPSETS)


def boosters(kind: str) -> list[Any]:
    return [
        getattr(xgboost, f"XGB{kind}")(n_estimators=20, n_jobs=1),
        getattr(lightgbm, f"LGBM{kind}")(n_estimators=20, n_jobs=1, verbose=-1),
        getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=20),
    ]


def learners(kind: str) -> list[Any]:
    forests = ["RandomForest", "ExtraTrees", "GradientBoosting", "AdaBoost", "Bagging"]
    return [
        *boosters(kind),
        *(getattr(ensemble, name + kind)(n_estimators=10) for name in forests),
        getattr(tree, f"DecisionTree{kind}")(),
        getattr(neighbors, f"KNeighbors{kind}")(),
        getattr(neural_network, f"MLP{kind}")(hidden_layer_sizes=8, max_iter=20),
        getattr(linear_model, f"SGD{kind}")(),
    ]


def classifiers() -> list[Any]:
    return [
        *learners("Classifier"),
        linear_model.LogisticRegression(),
        linear_model.RidgeClassifier(),
        svm.LinearSVC(),
        *(svm.SVC(kernel=kernel, probability=True) for kernel in ["rbf", "poly", "linear"]),
        svm.NuSVC(kernel="sigmoid"),
        naive_bayes.GaussianNB(),
        discriminant_analysis.LinearDiscriminantAnalysis(),
        calibration.CalibratedClassifierCV(svm.LinearSVC()),
        multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
        pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVC()),
    ]


def transformers() -> list[Any]:
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return [
        preprocessing.StandardScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.RobustScaler(),
        *(preprocessing.Normalizer(norm) for norm in ["l1", "l2", "max"]),
        preprocessing.Binarizer(threshold=2),
        preprocessing.PolynomialFeatures(),
        preprocessing.KBinsDiscretizer(3, encode="onehot-dense"),
        preprocessing.OrdinalEncoder(),
        decomposition.PCA(3),
        feature_selection.SelectKBest(k=3),
        compose.make_column_transformer((encoder, [0, 1]), (preprocessing.MaxAbsScaler(), [3, 5])),
    ]


def cases() -> Iterator[tuple[str, Any, Any, Any, dict[str, Any]]]:
    """What is special, the model, its data and targets, and the converter's options."""
    for classes in [2, 4]:
        x, y = make_data(ROWS, FEATURES, classes)
        for model in classifiers():
            yield f"{classes} classes", model, x, y * (1 if "XGB" in repr(model) else 3), {}
    for model in [*classifiers()[1:4], *classifiers()[9:13], svm.SVC()]:
        yield "named classes", model, x, np.array(["one", "two", "three", "four"])[y], {}
    holes = np.where(np.random.default_rng(0).random(x.shape) < 0.2, np.float32("nan"), x)
    filled = pipeline.make_pipeline(impute.SimpleImputer(), linear_model.LogisticRegression())
    for model in [*boosters("Classifier"), filled]:
        yield "missing values", model, holes, y, {}
    counts = np.floor(abs(x * 2) % 6)
    yield "categories", lightgbm.LGBMClassifier(verbose=-1, min_data_per_group=5), counts, y, {}
    for model in transformers():
        yield "transform", model, counts, y, {}
    yield "integers", preprocessing.OneHotEncoder(sparse_output=False), counts.astype(int), y, {}
    for model in [cluster.KMeans(3), svm.OneClassSVM(), ensemble.IsolationForest(n_estimators=5)]:
        yield "unsupervised", model, x, y, {}

    x, y = make_data(ROWS, FEATURES, 0)
    plain = [linear_model.Ridge(), linear_model.PoissonRegressor(), svm.SVR(), svm.LinearSVR()]
    for model in [*learners("Regressor"), *plain]:
        yield "regression", model, x, y, {}
    for model in [ensemble.RandomForestRegressor(5), linear_model.Ridge()]:
        yield "two targets", model, x, np.stack([y, -y * y], 1), {}
        yield "doubles", base.clone(model), x.astype(float), y, {}
    yield "CDist", neighbors.KNeighborsRegressor(), x, y, {"optim": "cdist"}
    yield (
        "CDist",
        gaussian_process.GaussianProcessRegressor(alpha=1),
        x.astype(float),
        y,
        {"optim": "cdist"},
    )


def difference(got: Any, expected: Any) -> float:
    got = got.reshape(expected.shape)
    if expected.dtype.kind != "f":
        return float((got != expected).mean())
    return float(abs(got - expected).max() / abs(expected).max())


def fit(kind: str, model: Any, x: Any, y: Any) -> list[Any]:
    """Fits to half of the rows, and gives the library's results for all."""
    np.random.seed(0)
    categories = {"categorical_feature": [0, 1, 2]} if kind == "categories" else {}
    model.fit(x[::2], y[::2], **categories)
    if not hasattr(model, "predict"):
        return [model.transform(x)]
    has_shares = hasattr(model, "predict_proba") and kind != "unsupervised"
    return [model.predict(x), *([model.predict_proba(x)] if has_shares else [])]


def peer_outputs(file: Path, x: Any) -> list[Any]:
    outputs = onnxruntime.InferenceSession(file).run(None, {"X": x})
    return [np.array([[*row.values()] for row in y]) if type(y) is list else y for y in outputs]


def check(build: Path, file: Path, model: Any, x: Any, options: Any, expected: list[Any]) -> str:
    """Gives TAP's directive or, on a line of its own, what is wrong."""
    try:
        converted = convert(model, x, **options)
    except (RuntimeError, TypeError, ValueError, AttributeError) as error:
        return f" # SKIP its converter fails: {str(error).splitlines()[0][:80]}"
    file.write_bytes(converted.SerializeToString())
    try:
        plan = Plan(build, file)
        outputs = plan.run([x])
    except RuntimeError as error:
        return f"\n# {error}"
    if expected[0].dtype.kind in "UO":
        names = plan.metadata(f"labels:{converted.graph.output[0].name}").splitlines()
        outputs[0] = np.array(names)[outputs[0]]
    errors = list(map(difference, outputs, expected))
    if all(error <= TOLERANCE for error in errors):
        return ""
    if all(error <= TOLERANCE for error in map(difference, outputs, peer_outputs(file, x))):
        return f" # SKIP the file is not the model: ONNX Runtime too is off by {max(errors):.1g}"
    return f"\n# the errors are {errors}"


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    # scikit-learn would take tenon's plugin openblas.so for the library, so it finishes first.
    fitted: list[Any] = [
        (name, model, x, options, fit(kind, model, x, y))
        for kind, model, x, y, options in cases()
        if "".join(sys.argv[2:]) in (name := f"{type(model).__name__}, {kind}")
    ]
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, *case in fitted:
            note = check(Path(sys.argv[1]), Path(scratch, "model.onnx"), *case)
            verdicts.append(not note.startswith("\n"))
            print(f"{'ok' if verdicts[-1] else 'not ok'} {len(verdicts)} - {name}{note}")
    print(f"1..{len(verdicts)}")
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
