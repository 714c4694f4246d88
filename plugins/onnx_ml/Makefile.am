# The operators of ONNX's classical machine learning, which the onnx plugin finds by name.
plugin_LTLIBRARIES += modules/onnx_ml.la
modules_onnx_ml_la_LDFLAGS = $(MODULE_FLAGS)
modules_onnx_ml_la_LIBADD = plugins/libimporter.la libtenon.la -lm
modules_onnx_ml_la_SOURCES = plugins/onnx_ml/plugin.c
modules_onnx_ml_la_SOURCES += plugins/onnx_ml/coupling.c
modules_onnx_ml_la_SOURCES += plugins/onnx_ml/features.c
modules_onnx_ml_la_SOURCES += plugins/onnx_ml/forest.c
modules_onnx_ml_la_SOURCES += plugins/onnx_ml/forest.h
modules_onnx_ml_la_SOURCES += plugins/onnx_ml/linear.c
modules_onnx_ml_la_SOURCES += plugins/onnx_ml/ml.h
modules_onnx_ml_la_SOURCES += plugins/onnx_ml/node.c
modules_onnx_ml_la_SOURCES += plugins/onnx_ml/pack.c
modules_onnx_ml_la_SOURCES += plugins/onnx_ml/trees.c
