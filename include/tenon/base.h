/* Versions, status codes, dimensions and the handles that every other header uses. */
#ifndef TENON_BASE_H
#define TENON_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TN_MAKE_VERSION(major, minor) ((major)*1000 + (minor))
#define TN_VERSION_MAJOR 1
#define TN_VERSION_MINOR 1
#define TN_VERSION TN_MAKE_VERSION(TN_VERSION_MAJOR, TN_VERSION_MINOR)

/* The oldest release that the code being compiled must run on. Declarations that came later are
 * hidden, and a plugin carries the number so that an older library can say why it declines it. */
#ifndef TN_TARGET_VERSION
#define TN_TARGET_VERSION TN_VERSION
#endif
#if TN_TARGET_VERSION < TN_MAKE_VERSION(1, 0) || TN_TARGET_VERSION > TN_VERSION
#error "TN_TARGET_VERSION must lie between TN_MAKE_VERSION(1, 0) and TN_VERSION"
#endif

#if defined(__GNUC__)
#define TN_API __attribute__((visibility("default")))
#define TN_PRINTF(string, first) __attribute__((format(printf, string, first)))
#else
#define TN_API
#define TN_PRINTF(string, first)
#endif

#ifdef __cplusplus
#define TN_BEGIN_DECLS extern "C" {
#define TN_END_DECLS }
#else
#define TN_BEGIN_DECLS
#define TN_END_DECLS
#endif

TN_BEGIN_DECLS

typedef struct tn_scope tn_scope;
typedef struct tn_tensor tn_tensor;
typedef struct tn_map tn_map;
typedef struct tn_op tn_op;
typedef struct tn_graph tn_graph;
typedef struct tn_plan tn_plan;

typedef enum tn_status {
    TN_OK = 0,
    TN_ERROR_ARGUMENT = 1,    /* a value, name or setting that makes no sense here */
    TN_ERROR_SHAPE = 2,       /* shapes that do not fit together */
    TN_ERROR_DTYPE = 3,       /* a dtype that the call does not take */
    TN_ERROR_INDEX = 4,       /* an index or dimension out of range */
    TN_ERROR_DEVICE = 5,      /* a missing or failing device, or tensors on different ones */
    TN_ERROR_MEMORY = 6,      /* out of memory, or over TENON_MEMORY_LIMIT */
    TN_ERROR_IO = 7,          /* a file that cannot be read or written */
    TN_ERROR_FORMAT = 8,      /* a damaged or unrecognised file */
    TN_ERROR_UNSUPPORTED = 9, /* valid, but nothing installed can do it */
    TN_ERROR_PLUGIN = 10,     /* a plugin or backend that was asked for and does not work */
    TN_ERROR_CANCELLED = 11,
    TN_ERROR_STATE = 12 /* the wrong moment, such as reading a symbolic tensor */
} tn_status;

/* The TN_VERSION of the library in use, and its full release name, such as "1.1.0". */
TN_API int tn_version(void);
TN_API const char *tn_version_string(void);

#define TN_MAX_RANK 16

/* A size or a rank that is not known until a graph runs. */
#define TN_UNKNOWN (-1)

/* A short list of integers, passed by value: a shape, strides, indices or dimension numbers. */
typedef struct tn_dims {
    int32_t rank;
    int64_t size[TN_MAX_RANK];
} tn_dims;

/* A list of `rank` values. One of over TN_MAX_RANK is refused by the call that receives it. */
static inline tn_dims tn_dims_of(int rank, const int64_t *values) {
    tn_dims dims = {rank, {0}};
    for (int i = 0; i < rank && i < TN_MAX_RANK; i++) dims.size[i] = values[i];
    return dims;
}

TN_API bool tn_dims_equal(const tn_dims *a, const tn_dims *b);

/* The product of the sizes; TN_UNKNOWN if one is unknown or the product overflows. */
TN_API int64_t tn_dims_product(const tn_dims *dims);

/* "[2, ?, 3]", for messages: printf("%s", tn_dims_text(&dims).text). */
typedef struct tn_dims_string {
    char text[TN_MAX_RANK * 22 + 8];
} tn_dims_string;
TN_API tn_dims_string tn_dims_text(const tn_dims *dims);

TN_END_DECLS

/* TN_DIMS(2, n, 3) takes integers of any type; TN_DIMS() is the shape of a scalar. */
#ifdef __cplusplus
template <typename... Integers> inline tn_dims tn_dims_list(Integers... values) {
    const int64_t list[] = {0, static_cast<int64_t>(values)...};
    return tn_dims_of(static_cast<int>(sizeof...(values)), list + 1);
}
#define TN_DIMS(...) tn_dims_list(__VA_ARGS__)
#else
#define TN_DIMS(...)                                                                               \
    tn_dims_of((int)(sizeof((const int64_t[]){0, __VA_ARGS__}) / sizeof(int64_t)) - 1,             \
               (const int64_t[]){0, __VA_ARGS__} + 1)
#endif

#endif
