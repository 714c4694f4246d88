/* The safetensors format: the length of a JSON header, the header, then the tensors' bytes. */
#ifndef TENON_PLUGINS_SAFETENSORS_SAFETENSORS_H
#define TENON_PLUGINS_SAFETENSORS_SAFETENSORS_H

#include "plugins/common/common.h"

enum { LENGTH_SIZE = 8, MAX_HEADER = 100000000 /* the format's own limit */ };

#define METADATA_KEY "__metadata__"

static const struct {
    const char *name;
    tn_dtype dtype;
} dtypes[] = {{"BOOL", TN_BOOL},
              {"I8", TN_I8},
              {"I16", TN_I16},
              {"I32", TN_I32},
              {"I64", TN_I64},
              {"U8", TN_U8},
              {"U16", TN_U16},
              {"U32", TN_U32},
              {"U64", TN_U64},
              {"F16", TN_F16},
              {"BF16", TN_BF16},
              {"F32", TN_F32},
              {"F64", TN_F64},
              {"F8_E4M3", TN_F8_E4M3FN},
              {"F8_E4M3FNUZ", TN_F8_E4M3FNUZ},
              {"F8_E5M2", TN_F8_E5M2},
              {"F8_E5M2FNUZ", TN_F8_E5M2FNUZ},
              {"F8_E8M0", TN_F8_E8M0},
              {"F4", TN_F4_E2M1}};

/* The format's `load`: views of the source's content. */
tn_map *safetensors_load(tn_scope *s, const tn_source *source);

#endif
