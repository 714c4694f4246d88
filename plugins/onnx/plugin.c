/* The ONNX plugin's entry point. */
#include "plugins/onnx/import.h"

static const tn_plugin plugin = {
    TN_PLUGIN_HEAD,
    .name = "onnx",
    .version = "1.24",
    .formats = (const tn_format *const[]){&onnx_model_format, &onnx_tensor_format, NULL},
    .ops = (const tn_op_def *const[]){&onnx_deferred_op, &onnx_fault_op, &onnx_bit_cast_op,
                                      &onnx_dropout_mask_op, NULL},
};

const tn_plugin *tn_plugin_entry(void) { return &plugin; }
