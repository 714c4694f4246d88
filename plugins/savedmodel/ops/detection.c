/* Suppressing boxes, which are (y1, x1, y2, x2), where they overlap. */
#include "plugins/savedmodel/node.h"

/* Overlap does not care which coordinate is which, but either pair of corners may be given. */
static tn_tensor *in_order(tn_scope *s, tn_tensor *boxes) {
    tn_tensor *a = tn_slice(s, boxes, -1, 0, 2, 1), *b = tn_slice(s, boxes, -1, 2, 4, 1);
    return tn_cat(s, INPUTS(tn_minimum(s, a, b), tn_maximum(s, a, b)), -1);
}

/* The inputs are boxes, scores, a limit, and in later versions the thresholds and soft
 * NMS's sigma. */
static void suppress(tf_node *n) {
    tn_scope *s = n->s;
    double sigma = 0;
    if (n->input_count > 5 &&
        (read_known(s, n->inputs[5], 5, &sigma, TN_F64, 1, 1) != 1 || sigma)) {
        for (int i = 0; i < n->output_count; i++)
            n->results[i].lack = "soft non-maximum suppression";
        return;
    }
    tn_tensor *boxes = tn_unsqueeze(s, in_order(s, n->inputs[0]), 0);
    tn_tensor *scores = tn_reshape(s, n->inputs[1], TN_DIMS(1, 1, -1)),
              *limit = tf_index_vector(n, 2);
    tn_tensor *overlap = n->input_count > 3
                             ? n->inputs[3]
                             : tn_scalar(s, tf_float(n, "iou_threshold", 0.5), tn_dtype_of(boxes));
    tn_tensor *kept =
        tn_select(s, APPLY(s, "nms", boxes, scores, overlap, n->inputs[4], limit), 1, 2);
    tn_tensor *kept_scores = APPLY(s, "index_select", n->inputs[1], kept);
    tn_tensor *count = size_along(s, kept, 0);
    if (tf_bool(n, "pad_to_max_output_size", false)) {
        tn_tensor *pads = JOIN(s, INTS(s, 0), tn_sub(s, limit, count));
        kept = APPLY(s, "pad", kept, pads);
        kept_scores = APPLY(s, "pad", kept_scores, pads);
    }
    n->outputs[0] = cast_to(s, kept, TN_I32);
    n->outputs[1] = kept_scores;
    n->outputs[n->input_count > 5 ? 2 : 1] = cast_to(s, tn_select(s, count, 0, 0), TN_I32);
}

/* Classes are suppressed apart, each with its own boxes unless all share one set. Then each picture
 * keeps its best, and zeros fill the rest. It works on real tensors. */
static void suppress_classes(tf_node *n) {
    enum { BOXES, SCORES, CLASSES, COUNT, RESULTS };
    tn_scope *s = n->s;
    if (tn_is_recording(n->s)) {
        tn_promise results[RESULTS] = {{TN_F32, TN_DIMS(TN_UNKNOWN, TN_UNKNOWN, 4)},
                                       {TN_F32, unknown_shape(2)},
                                       {TN_F32, unknown_shape(2)},
                                       {TN_I32, unknown_shape(1)}};
        tf_defer_as(n, results, RESULTS);
        return;
    }
    tn_tensor *scores = tn_permute(s, n->inputs[1], TN_DIMS(0, 2, 1));
    int64_t batch = tn_size(scores, 0), classes = tn_size(scores, 1), count = tn_size(scores, 2);
    int64_t each = 0, total = 0;
    if (!tf_known_int(n, 2, &each) || !tf_known_int(n, 3, &total)) return;
    if (tf_bool(n, "pad_per_class", false) && classes && each <= total / classes)
        total = each * classes;
    tn_tensor *boxes = tn_expand(s, tn_permute(s, n->inputs[0], TN_DIMS(0, 2, 1, 3)),
                                 TN_DIMS(batch, classes, count, 4));
    tn_tensor *results[RESULTS] = {
        tn_zeros(s, TN_F32, TN_DIMS(batch, total, 4)), tn_zeros(s, TN_F32, TN_DIMS(batch, total)),
        tn_zeros(s, TN_F32, TN_DIMS(batch, total)), tn_zeros(s, TN_I32, TN_DIMS(batch))};
    for (int64_t i = 0; i < batch && !tf_failed(n); i++) {
        tn_tensor *own_boxes = tn_select(s, boxes, 0, i), *own_scores = tn_select(s, scores, 0, i),
                  *order;
        tn_tensor *rows = APPLY(s, "nms", in_order(s, own_boxes), tn_unsqueeze(s, own_scores, 1),
                                n->inputs[4], n->inputs[5], INTS(s, each));
        tn_tensor *kinds = tn_select(s, rows, 1, 0);
        tn_tensor *places = tn_add(s, tn_mul(s, kinds, tn_int(s, count)), tn_select(s, rows, 1, 2));
        tn_sort(s, tn_index_select(s, tn_flatten(s, own_scores, 0, 1), 0, places), 0, true, &order);
        order = tn_slice(s, order, 0, 0, total, 1);
        places = tn_index_select(s, places, 0, order);
        tn_tensor *kept[COUNT] = {tn_index_select(s, tn_flatten(s, own_boxes, 0, 1), 0, places),
                                  tn_index_select(s, tn_flatten(s, own_scores, 0, 1), 0, places),
                                  tn_index_select(s, kinds, 0, order)};
        if (tf_bool(n, "clip_boxes", true)) kept[BOXES] = tn_hardtanh(s, kept[BOXES], 0, 1);
        for (int j = 0; j < COUNT; j++)
            tn_copy_(s, tn_slice(s, tn_select(s, results[j], 0, i), 0, 0, tn_numel(order), 1),
                     kept[j]);
        tn_fill_(s, tn_select(s, results[COUNT], 0, i), (double)tn_numel(order));
    }
    for (int j = 0; j < RESULTS; j++) n->outputs[j] = results[j];
}

const tf_translator tf_detection_translators[] = {
    TRANSLATE("NonMaxSuppression", suppress, 3, .attributes = "iou_threshold"),
    TRANSLATE("NonMaxSuppressionV2", suppress, 4),
    TRANSLATE("NonMaxSuppressionV3", suppress, 5),
    TRANSLATE("NonMaxSuppressionV4", suppress, 5, .outputs = "selected_indices valid_outputs",
              .attributes = "pad_to_max_output_size"),
    TRANSLATE("NonMaxSuppressionV5", suppress, 6,
              .outputs = "selected_indices selected_scores valid_outputs",
              .attributes = "pad_to_max_output_size"),
    TRANSLATE("CombinedNonMaxSuppression", suppress_classes, 6,
              .outputs = "nmsed_boxes nmsed_scores nmsed_classes valid_detections",
              .attributes = "clip_boxes pad_per_class"),
    {0},
};
