
check_PROGRAMS += examples/kmeans examples/views
examples_kmeans_LDADD = libtenon.la
examples_views_LDADD = libtenon.la
# Programs for published models, which tools/peers/check_models.py runs.
noinst_PROGRAMS += examples/camera examples/embed examples/generate
examples_camera_LDADD = libtenon.la
examples_embed_LDADD = libtenon.la
examples_generate_LDADD = libtenon.la
if BUILD_TEXT
noinst_PROGRAMS += examples/chat examples/search examples/transcribe
endif
examples_chat_LDADD = libtenon-text.la libtenon.la
examples_search_LDADD = libtenon-text.la libtenon.la
examples_transcribe_LDADD = libtenon-text.la libtenon.la

check_PROGRAMS += examples/raw_centre examples/surface
examples_raw_centre_LDADD = libtenon.la
examples_surface_LDADD = libtenon.la
# Built by the tests against the installed library, with pkg-config alone.
EXTRA_DIST += examples/gradient.c examples/hello.c examples/serve.c

# What a vendor starts from, installed so that docs/backends.md needs no source tree.
nobase_dist_pkgdata_DATA =
nobase_dist_pkgdata_DATA += examples/backend/Makefile
nobase_dist_pkgdata_DATA += examples/backend/template.c
nobase_dist_pkgdata_DATA += examples/fashion/input.npy
nobase_dist_pkgdata_DATA += examples/fashion/model-int8.onnx
nobase_dist_pkgdata_DATA += examples/fashion/model.onnx
nobase_dist_pkgdata_DATA += examples/fusion/fusion.c
nobase_dist_pkgdata_DATA += examples/npu/npu.c
nobase_dist_pkgdata_DATA += examples/operator/model/model.onnx
nobase_dist_pkgdata_DATA += examples/operator/model/test_data_set_0/input_0.pb
nobase_dist_pkgdata_DATA += examples/operator/model/test_data_set_0/output_0.pb
nobase_dist_pkgdata_DATA += examples/operator/snake.c
dist_doc_DATA = docs/backends.md docs/conformance.md docs/operators.md
EXTRA_DIST += tools/peers/check_template.sh
EXTRA_DIST += tools/peers/snake_model.py
EXTRA_DIST += examples/calibrate.cc
EXTRA_DIST += examples/cmake/CMakeLists.txt examples/cmake/hello.cc

noinst_PROGRAMS += examples/train/resnet
examples_train_resnet_LDADD = libtenon.la
noinst_PROGRAMS += examples/train/transformer
examples_train_transformer_LDADD = libtenon.la

# Training. The data set's files are compressed.
if HAVE_ZLIB
noinst_PROGRAMS += examples/train/fashion examples/train/finetune
endif
examples_train_fashion_SOURCES = examples/train/fashion.c examples/train/dataset.h
examples_train_fashion_CPPFLAGS = $(AM_CPPFLAGS) $(ZLIB_CFLAGS)
examples_train_fashion_LDADD = libtenon.la $(ZLIB_LIBS)
examples_train_finetune_SOURCES = examples/train/finetune.c examples/train/dataset.h
examples_train_finetune_CPPFLAGS = $(AM_CPPFLAGS) $(ZLIB_CFLAGS)
examples_train_finetune_LDADD = libtenon.la $(ZLIB_LIBS)
