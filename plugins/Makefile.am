# The file formats. What several of them need is linked into each from plugins/common.
noinst_LTLIBRARIES += plugins/libcommon.la
plugins_libcommon_la_SOURCES = plugins/common/common.c plugins/common/common.h

noinst_LTLIBRARIES += plugins/libencoding.la
plugins_libencoding_la_SOURCES = plugins/common/encoding.c plugins/common/encoding.h

noinst_LTLIBRARIES += plugins/libimporter.la
plugins_libimporter_la_SOURCES = plugins/common/importer.h
plugins_libimporter_la_SOURCES += plugins/common/compose.c
plugins_libimporter_la_SOURCES += plugins/common/known.c
plugins_libimporter_la_SOURCES += plugins/common/names.c

noinst_LTLIBRARIES += plugins/libzip.la
plugins_libzip_la_SOURCES = plugins/common/zip.h
plugins_libzip_la_SOURCES += plugins/common/zip_codec.c
plugins_libzip_la_SOURCES += plugins/common/zip_read.c
plugins_libzip_la_SOURCES += plugins/common/zip_write.c
plugins_libzip_la_CPPFLAGS = $(AM_CPPFLAGS) $(ZLIB_CFLAGS) $(LIBDEFLATE_CFLAGS)
plugins_libzip_la_LIBADD = $(ZLIB_LIBS) $(LIBDEFLATE_LIBS)
if HAVE_LIBDEFLATE
plugins_libzip_la_CPPFLAGS += -DHAVE_LIBDEFLATE
endif
if HAVE_ZLIB
plugins_libzip_la_CPPFLAGS += -DHAVE_ZLIB
endif

plugin_LTLIBRARIES += modules/numpy.la
modules_numpy_la_SOURCES = plugins/numpy/npy.c plugins/numpy/npy.h plugins/numpy/plugin.c
modules_numpy_la_LDFLAGS = $(MODULE_FLAGS)
modules_numpy_la_LIBADD = plugins/libcommon.la plugins/libzip.la libtenon.la

if HAVE_IMAGE
plugin_LTLIBRARIES += modules/image.la
endif
modules_image_la_SOURCES = plugins/image/image.h plugins/image/pixels.c plugins/image/plugin.c
modules_image_la_SOURCES += plugins/image/orientation.c plugins/image/leptonica.c
modules_image_la_CPPFLAGS = $(AM_CPPFLAGS) $(PNG_CFLAGS) $(JPEG_CFLAGS)
modules_image_la_LDFLAGS = $(MODULE_FLAGS)
modules_image_la_LIBADD = plugins/libcommon.la libtenon.la $(PNG_LIBS) $(JPEG_LIBS) -lm
if HAVE_PNG
modules_image_la_SOURCES += plugins/image/png.c
modules_image_la_SOURCES += plugins/image/canvas.c
modules_image_la_SOURCES += plugins/image/plot.c plugins/image/plot.h
modules_image_la_SOURCES += plugins/image/surface.c
modules_image_la_CPPFLAGS += -DHAVE_PNG
endif
if HAVE_JPEG
modules_image_la_SOURCES += plugins/image/jpeg.c
modules_image_la_CPPFLAGS += -DHAVE_JPEG
endif

if HAVE_SOUND
plugin_LTLIBRARIES += modules/sound.la
endif
modules_sound_la_SOURCES = plugins/sound/plugin.c
modules_sound_la_CPPFLAGS = $(AM_CPPFLAGS) $(SOUND_CFLAGS)
modules_sound_la_LDFLAGS = $(MODULE_FLAGS)
modules_sound_la_LIBADD = plugins/libcommon.la libtenon.la $(SOUND_LIBS) -lm

plugin_LTLIBRARIES += modules/raw.la
modules_raw_la_SOURCES = plugins/raw/plugin.c
modules_raw_la_LDFLAGS = $(MODULE_FLAGS)
modules_raw_la_LIBADD = plugins/libcommon.la libtenon.la

plugin_LTLIBRARIES += modules/text.la
modules_text_la_SOURCES = plugins/text/plugin.c plugins/text/text.h
modules_text_la_SOURCES += plugins/text/cells.c
modules_text_la_SOURCES += plugins/text/columns.c
modules_text_la_SOURCES += plugins/text/decimal.c
modules_text_la_SOURCES += plugins/text/delimiter.c
modules_text_la_SOURCES += plugins/text/gaps.c
modules_text_la_SOURCES += plugins/text/lines.c
modules_text_la_SOURCES += plugins/text/marks.c
modules_text_la_SOURCES += plugins/text/number.c
modules_text_la_SOURCES += plugins/text/plain.c
modules_text_la_SOURCES += plugins/text/rows.c
modules_text_la_SOURCES += plugins/text/typography.c
modules_text_la_SOURCES += plugins/text/values.c
modules_text_la_LDFLAGS = $(MODULE_FLAGS)
modules_text_la_LIBADD = plugins/libcommon.la plugins/libencoding.la libtenon.la -lm

if HAVE_JANSSON
plugin_LTLIBRARIES += modules/safetensors.la modules/huggingface.la
endif
modules_safetensors_la_SOURCES = plugins/safetensors/plugin.c
modules_safetensors_la_SOURCES += plugins/safetensors/read.c plugins/safetensors/safetensors.h
modules_safetensors_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
modules_safetensors_la_LDFLAGS = $(MODULE_FLAGS)
modules_safetensors_la_LIBADD = plugins/libcommon.la libtenon.la $(JANSSON_LIBS)

noinst_LTLIBRARIES += plugins/libdecoder.la
plugins_libdecoder_la_SOURCES = plugins/decoder/build.c plugins/decoder/decoder.h
plugins_libdecoder_la_SOURCES += plugins/decoder/families.c
plugins_libdecoder_la_SOURCES += plugins/decoder/rope.c
plugins_libdecoder_la_LIBADD = plugins/libcommon.la plugins/libimporter.la -lm

modules_huggingface_la_SOURCES = plugins/huggingface/plugin.c plugins/huggingface/huggingface.h
modules_huggingface_la_SOURCES += plugins/huggingface/config.c plugins/safetensors/read.c
modules_huggingface_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
modules_huggingface_la_LDFLAGS = $(MODULE_FLAGS)
modules_huggingface_la_LIBADD = plugins/libdecoder.la libtenon.la $(JANSSON_LIBS)

plugin_LTLIBRARIES += modules/gguf.la
modules_gguf_la_SOURCES = plugins/gguf/plugin.c plugins/gguf/gguf.h
modules_gguf_la_SOURCES += plugins/gguf/model.c
modules_gguf_la_SOURCES += plugins/gguf/read.c
modules_gguf_la_SOURCES += plugins/gguf/values.c
modules_gguf_la_LDFLAGS = $(MODULE_FLAGS)
modules_gguf_la_LIBADD = plugins/libdecoder.la libtenon.la

plugin_LTLIBRARIES += modules/graphviz.la
modules_graphviz_la_SOURCES = plugins/graphviz/plugin.c
modules_graphviz_la_LDFLAGS = $(MODULE_FLAGS)
modules_graphviz_la_LIBADD = libtenon.la
