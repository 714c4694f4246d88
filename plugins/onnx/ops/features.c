/* Operators that prepare raw data on the host: TfIdfVectorizer (of integers) and ImageDecoder. */
#include <stdlib.h>
#include <string.h>

#include "plugins/onnx/node.h"

enum { MODE_TF, MODE_IDF, MODE_TFIDF };

typedef struct gram {
    const int64_t *items;
    int64_t length;
    int64_t step;  /* from one item to the next */
    int64_t place; /* in the output */
} gram;

static int by_items(const void *first, const void *second) {
    const gram *a = first, *b = second;
    if (a->length != b->length) return a->length < b->length ? -1 : 1;
    for (int64_t i = 0; i < a->length; i++) {
        int64_t x = a->items[i * a->step], y = b->items[i * b->step];
        if (x != y) return x < y ? -1 : 1;
    }
    return 0;
}

typedef struct vocabulary {
    gram *grams; /* sorted by_items */
    size_t count;
    int64_t width, shortest, longest, most_skipped;
} vocabulary;

/* The pool holds all the 1-grams, then all the 2-grams, and so on; ngram_counts says where. */
static bool read_vocabulary(const onnx_node *n, vocabulary *v) {
    int pool_size, lengths, place_count;
    const int64_t *pool = onnx_ints(n, "pool_int64s", &pool_size);
    const int64_t *starts = onnx_ints(n, "ngram_counts", &lengths);
    const int64_t *places = onnx_ints(n, "ngram_indexes", &place_count);
    *v = (vocabulary){.grams = tn_scope_alloc(n->s, (size_t)place_count + 1, sizeof(gram)),
                      .shortest = onnx_int(n, "min_gram_length", 0),
                      .longest = onnx_int(n, "max_gram_length", 0),
                      .most_skipped = onnx_int(n, "max_skip_count", 0)};
    if (!onnx_require(n, "pool_int64s")) return false;
    bool fits = v->shortest >= 1 && v->shortest <= v->longest && v->most_skipped >= 0;
    for (int length = 1; fits && length <= lengths; length++) {
        int64_t at = starts[length - 1], end = length < lengths ? starts[length] : pool_size;
        fits = at >= 0 && at <= end && end <= pool_size && (end - at) % length == 0;
        for (; fits && at < end; at += length) {
            int64_t place = v->count < (size_t)place_count ? places[v->count] : -1;
            fits = place >= 0 && place < INT32_MAX;
            if (fits) v->grams[v->count++] = (gram){pool + at, length, 1, place};
            if (fits && place >= v->width) v->width = place + 1;
        }
    }
    if (v->longest > lengths) v->longest = lengths;
    if (!fits)
        return !tn_fail(n->s, TN_ERROR_FORMAT,
                        "the pool, ngram_counts, ngram_indexes and the lengths disagree");
    qsort(v->grams, v->count, sizeof(gram), by_items);
    return true;
}

static void count_grams(const vocabulary *v, const int64_t *tokens, int64_t size, float *counts) {
    for (int64_t length = v->shortest; length <= v->longest; length++) {
        int64_t most_skipped = length == 1 ? 0 : v->most_skipped;
        for (int64_t step = 1; step - 1 <= most_skipped && (length - 1) * step < size; step++)
            for (int64_t at = 0; at + (length - 1) * step < size; at++) {
                gram sought = {tokens + at, length, step, 0};
                const gram *found = bsearch(&sought, v->grams, v->count, sizeof(gram), by_items);
                if (found) counts[found->place]++;
            }
    }
}

static void tf_idf_vectorizer(onnx_node *n) {
    tn_scope *s = n->s;
    vocabulary v;
    int mode = onnx_choice(n, "mode", "TF IDF TFIDF"), weight_count;
    const double *weights = onnx_floats(n, "weights", &weight_count);
    tn_dims shape = tn_shape(n->inputs[0]);
    if (shape.rank == 0 || shape.rank > 2)
        tn_fail(s, TN_ERROR_SHAPE, "the input must be a vector or a matrix, not %s",
                tn_dims_text(&shape).text);
    if (!read_vocabulary(n, &v)) return;
    if (shape.rank > 0) shape.size[shape.rank - 1] = v.width;
    if (tn_is_recording(s)) {
        onnx_defer_as(n, &(tn_promise){TN_F32, shape}, 1);
        return;
    }
    tn_tensor *tokens = tn_contiguous(s, tn_to(s, onnx_index_input(n, 0), TN_I64, "cpu"));
    tn_tensor *result = tn_empty_host(s, TN_F32, shape);
    int64_t size = tn_size(tokens, -1), total = tn_numel(result);
    float *counts = tn_data_ptr(result);
    if (total) memset(counts, 0, (size_t)total * sizeof *counts);
    for (int64_t row = 0; size && row * v.width < total; row++)
        count_grams(&v, (const int64_t *)tn_data_ptr(tokens) + row * size, size,
                    counts + row * v.width);
    for (int64_t i = 0; mode != MODE_TF && i < total; i++) {
        float weight = i % v.width < weight_count ? (float)weights[i % v.width] : 1;
        counts[i] = weight * (mode == MODE_IDF ? (float)(counts[i] > 0) : counts[i]);
    }
    n->outputs[0] = tn_to(s, result, TN_F32, tn_device_of(n->inputs[0]));
}

/* Through the image plugin. The format is named so that the bytes reach no other reader. */
static void image_decoder(onnx_node *n) {
    enum { RGB, BGR, GREY };
    tn_scope *s = n->s;
    int layout = onnx_choice(n, "pixel_format", "RGB BGR Grayscale");
    if (tn_is_recording(s)) {
        onnx_defer_as(
            n, &(tn_promise){TN_U8, TN_DIMS(TN_UNKNOWN, TN_UNKNOWN, layout == GREY ? 1 : 3)}, 1);
        return;
    }
    tn_tensor *file = tn_contiguous(s, tn_to(s, n->inputs[0], TN_DTYPE_DEFAULT, "cpu"));
    const uint8_t *bytes = tn_data(s, file, TN_U8);
    size_t size = (size_t)tn_numel(file);
    if (onnx_failed(n)) return;
    const char *format = size >= 4 && memcmp(bytes, "\x89PNG", 4) == 0    ? "png"
                         : size >= 2 && memcmp(bytes, "\xff\xd8", 2) == 0 ? "jpeg"
                                                                          : "leptonica";
    tn_tensor *pixels = tn_load_memory(
        s, bytes, size,
        ATTRS(tn_attr_string("format", format),
              tn_attr_string("mode", layout == GREY ? "grey" : "rgb"), tn_attr_int("rotate", 0)));
    if (tn_dtype_of(pixels) == TN_U16) pixels = tn_bitwise_right_shift(s, pixels, tn_int(s, 8));
    if (tn_ndim(pixels) == 2) pixels = tn_unsqueeze(s, pixels, 2);
    onnx_give(n, layout == BGR ? tn_flip(s, pixels, TN_DIMS(2)) : pixels);
}

const onnx_translator onnx_features_translators[] = {
    {"ImageDecoder", image_decoder, 1, 1, "pixel_format", NULL},
    {"TfIdfVectorizer", tf_idf_vectorizer, 1, 1,
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
     "weights",
     NULL},
    {0},
};
