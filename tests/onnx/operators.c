/* Operators by the rules of each opset, where ONNX's own node tests have only the newest, and with
 * shapes and arguments that are unknown until the run. Expected values follow the specification. */
#include <stdio.h>

#include "tests/onnx/cases.h"

static void attributes_that_became_inputs(void) {
    gives("Slice of opset 9 reads attributes",
          "opset 9; in x f32[2,3]; y = Slice<starts=[1], ends=[1000], axes=[1]>(x); out y",
          "f32[2,3]{1,2,3,4,5,6}", "f32[2,2]{2,3,5,6}");
    gives("Pad of opset 10 reads attributes",
          "opset 10; in x f32[2]; y = Pad<pads=[1,2], value=7.0>(x); out y", "f32[2]{1,2}",
          "f32[5]{7,1,2,7,7}");
    gives("Clip of opset 7 reads attributes, and may have one bound",
          "opset 7; in x f32[3]; y = Clip<max=1.5>(x); out y", "f32[3]{-9,1,2}",
          "f32[3]{-9,1,1.5}");
    gives("TopK of opset 9 reads k from an attribute",
          "opset 9; in x f32[4]; v, i = TopK<k=2>(x); out v; out i", "f32[4]{1,5,3,5}",
          "f32[2]{5,5} i64[2]{1,3}");
    gives("Split of opset 11 reads an attribute",
          "opset 11; in x f32[n]; a, b = Split<split=[1,2]>(x); out a; out b", "f32[3]{1,2,3}",
          "f32[1]{1} f32[2]{2,3}");
    gives("Squeeze, Unsqueeze and ReduceSum of opset 11 read attributes",
          "opset 11; in x i32[1,2]; a = Squeeze<axes=[0]>(x); b = Unsqueeze<axes=[-1,0]>(a);"
          "c = ReduceSum<axes=[1], keepdims=0>(b); out b; out c",
          "i32[1,2]{3,4}", "i32[1,2,1]{3,4} i32[1,1]{7}");
    gives("Dropout's mask has the input's dtype before opset 10",
          "opset 7; in x f32[2]; y, m = Dropout<ratio=0.5>(x); out y; out m", "f32[2]{1,2}",
          "f32[2]{1,2} f32[2]{1,1}");
    gives("BatchNormalization of opset 7 may have parameters for each element",
          "opset 7; in x f32[1,1,2]; const s f32[1,2]{1,2}; const b f32[1,2]{0,10};"
          "const m f32[1,2]{1,1}; const v f32[1,2]{4,4};"
          "y = BatchNormalization<spatial=0, epsilon=0.0>(x, s, b, m, v); out y",
          "f32[1,1,2]{3,5}", "f32[1,1,2]{1,14}");
    gives("OneHot counts a negative index from the end only since opset 11",
          "opset 9; in i i64[2]; const d i64[]{2}; const v f32[2]{0,1}; y = OneHot(i, d, v); out y",
          "i64[2]{-1,1}", "f32[2,2]{0,0,0,1}");
}

static void softmax_by_opset(void) {
    const char *input = "f32[1,2,2]{0,0,0,0}";
    gives("Softmax of opset 11 spans every dimension from the axis on",
          "opset 11; in x f32; y = Softmax(x); out y", input, "f32[1,2,2]{0.25,0.25,0.25,0.25}");
    gives("Softmax of opset 13 spans one dimension",
          "opset 13; in x f32; y = Softmax<axis=1>(x); out y", input,
          "f32[1,2,2]{0.5,0.5,0.5,0.5}");
    gives("LogSoftmax of opset 12 spans every dimension from the axis on",
          "opset 12; in x f32[1,2,2]; y = LogSoftmax<axis=-2>(x); out y", input,
          "f32[1,2,2]{-1.386294,-1.386294,-1.386294,-1.386294}");
    gives("Hardmax of opset 11 spans every dimension from the axis on",
          "opset 11; in x f32[1,2,2]; y = Hardmax(x); out y", "f32[1,2,2]{1,2,4,4}",
          "f32[1,2,2]{0,0,1,0}");
}

static void windows(void) {
    gives("SAME padding allows for dilation",
          "opset 20; in x f32[1,1,n]; const w f32[1,1,2]{1,10};"
          "y = Conv<auto_pad='SAME_LOWER', dilations=[3]>(x, w); out y",
          "f32[1,1,4]{1,2,3,4}", "f32[1,1,4]{20,30,41,2}");
    const char *strided = "opset 20; in x f32[1,1,n]; const w f32[1,1,3]{1,1,1};"
                          "y = Conv<auto_pad='SAME_UPPER', strides=[2]>(x, w); out y";
    gives("SAME padding follows an even symbolic size", strided, "f32[1,1,4]{1,2,3,4}",
          "f32[1,1,2]{6,7}");
    gives("SAME padding follows an odd symbolic size", strided, "f32[1,1,5]{1,2,3,4,5}",
          "f32[1,1,3]{3,9,9}");
    gives("SAME padding is never negative",
          "opset 20; in x f32[1,1,n]; y = MaxPool<auto_pad='SAME_LOWER', kernel_shape=[1], "
          "strides=[3]>(x); out y",
          "f32[1,1,6]{1,2,3,4,5,6}", "f32[1,1,2]{1,4}");
    gives("an average counts padding but not what ceil_mode adds beyond it",
          "opset 20; in x f32[1,1,4]; y = AveragePool<kernel_shape=[3], strides=[2], pads=[1,1], "
          "ceil_mode=1, count_include_pad=1>(x); out y",
          "f32[1,1,4]{3,6,9,12}", "f32[1,1,3]{3,9,6}");
    gives("zeros from a Pad take part in a maximum, and a pool's own padding does not",
          "opset 20; in x f32[1,1,2]; const p i64[6]{0,0,1,0,0,0}; z = Pad(x, p);"
          "y = MaxPool<kernel_shape=[2], strides=[2], pads=[0,1]>(z); out y",
          "f32[1,1,2]{-1,-2}", "f32[1,1,2]{0,-2}");
    gives("zeros from a Pad count in an average that ignores its own padding",
          "opset 20; in x f32[1,1,1]; const p i64[6]{0,0,1,0,0,0}; z = Pad(x, p);"
          "y = AveragePool<kernel_shape=[2]>(z); out y",
          "f32[1,1,1]{4}", "f32[1,1,1]{2}");
    gives("MaxPool's indices run through the whole tensor, by columns if asked",
          "opset 20; in x f32[n,c,h,w]; y, i = MaxPool<kernel_shape=[2,3], storage_order=1>(x); "
          "out i",
          "f32[1,2,2,3]{0,9,0,0,0,0, 0,0,0,9,0,0}", "i64[1,2,1,1]{2,7}");
    gives("a convolution that is an output is not lost in a fusion",
          "opset 20; in x f32[1,1,1,2]; const w f32[1,1,1,1]{2}; c = Conv(x, w); a = Add(c, x);"
          "y = Relu(a); out c; out a; out y",
          "f32[1,1,1,2]{-1,1}", "f32[1,1,1,2]{-2,2} f32[1,1,1,2]{-3,3} f32[1,1,1,2]{0,3}");
    gives("a product that two nodes read is not lost in a fusion",
          "opset 20; in x f32[1,2]; const w f32[2,2]{1,0,0,1}; p = MatMul(x, w); r = Relu(p);"
          "y = Sub(r, p); out y",
          "f32[1,2]{-1,1}", "f32[1,2]{1,0}");
    gives("nearest resizing stays inside the input at its far edge",
          "opset 20; in x f32[1,1,2]; const s f32[3]{1,1,3};"
          "y = Resize<mode='nearest', nearest_mode='ceil'>(x, , s); out y",
          "f32[1,1,2]{1,2}", "f32[1,1,6]{1,1,2,2,2,2}");
}

static void extremes(void) {
    const char *slice = "opset 13; in x i32[n]; in a i64[1]; in b i64[1]; const axis i64[1]{0};"
                        "in step i64[1]; y = Slice(x, a, b, axis, step); out y";
    gives("a slice runs back to the smallest int64", slice,
          "i32[4]{1,2,3,4} i64[1]{9223372036854775807} i64[1]{-9223372036854775808} i64[1]{-2}",
          "i32[2]{4,2}");
    gives("a slice may step by the smallest int64", slice,
          "i32[4]{1,2,3,4} i64[1]{2} i64[1]{-9} i64[1]{-9223372036854775808}", "i32[1]{3}");
    gives("a slice may step by the largest int64", slice,
          "i32[4]{1,2,3,4} i64[1]{1} i64[1]{9223372036854775807} i64[1]{9223372036854775807}",
          "i32[1]{2}");
    gives("a backward slice from before the start begins at the first element", slice,
          "i32[4]{1,2,3,4} i64[1]{-9} i64[1]{-9} i64[1]{-1}", "i32[1]{1}");
    gives("a backward slice of nothing is empty", slice,
          "i32[0]{} i64[1]{-1} i64[1]{-9} i64[1]{-1}", "i32[0]{}");
    gives("the smallest integer divided by -1 does not trap",
          "opset 20; in a i32[1]; in b i32[1]; q = Div(a, b); m = Mod(a, b); f = Mod<fmod=1>(a, b);"
          "out q; out m; out f",
          "i32[1]{-2147483648} i32[1]{-1}", "i32[1]{-2147483648} i32[1]{0} i32[1]{0}");
    gives(
        "the smallest int64 modulo -1 does not trap when it is folded",
        "opset 20; const a i64[1]{-9223372036854775808}; const b i64[1]{-1}; y = Mod(a, b); out y",
        "", "i64[1]{0}");
    gives("integer division rounds towards zero",
          "opset 20; in a i64[2]; const b i64[]{2}; y = Div(a, b); out y", "i64[2]{-3,3}",
          "i64[2]{-1,1}");
    gives("a NaN past the first vectors still wins a maximum and a minimum",
          "opset 20; in x f32[1]; const p i64[2]{66,3}; z = Pad(x, p);"
          "a = ReduceMax(z); b = ReduceMin(z); out a; out b",
          "f32[1]{nan}", "f32[1]{nan} f32[1]{nan}");
    gives("a product with an empty inner dimension is its bias",
          "opset 20; in a f32[2,k]; const b f32[2,0]{}; const c f32[2]{1,2};"
          "y = Gemm<transB=1>(a, b, c); out y",
          "f32[2,0]{}", "f32[2,2]{1,2,1,2}");
    gives("layer normalisation keeps its precision far from zero",
          "opset 20; in x f32[1,2]; const s f32[2]{1,1}; y = LayerNormalization<epsilon=0.0>(x, s);"
          "out y",
          "f32[1,2]{1000001,1000003}", "f32[1,2]{-1,1}");
    gives("Gemm with beta 0 does not read a NaN",
          "opset 20; in a f32[1,1]; const c f32[1]{nan}; y = Gemm<beta=0.0>(a, a, c); out y",
          "f32[1,1]{3}", "f32[1,1]{9}");
}

static void unknown_until_the_run(void) {
    gives("axes may arrive with the run",
          "opset 18; in x f32[2,2]; in axes i64[1]; s = ReduceSum<keepdims=0>(x, axes);"
          "u = Unsqueeze(s, axes); y = Squeeze(u, axes); out u; out y",
          "f32[2,2]{1,2,3,4} i64[1]{1}", "f32[2,1]{3,7} f32[2]{3,7}");
    gives("an input may have no declared rank",
          "opset 20; in x f32; t = Transpose(x); y = Flatten<axis=-1>(t); g = GlobalMaxPool(t);"
          "out y; out g",
          "f32[2,1,2]{1,2,3,4}", "f32[2,2]{1,3,2,4} f32[2,1,1]{3,4}");
    gives("Split shares out a symbolic size, with a short last piece",
          "opset 18; in x i32[n]; a, b = Split<num_outputs=2>(x); out a; out b", "i32[3]{1,2,3}",
          "i32[2]{1,2} i32[1]{3}");
    gives("a size that depends on data flows on",
          "opset 20; in x f32[n]; i = NonZero(x); j = Transpose(i); y = GatherND(x, j);"
          "c = Size(y); out y; out c",
          "f32[4]{0,5,0,7}", "f32[2]{5,7} i64[]{2}");
    gives("a size that depends on data may be 0",
          "opset 20; in x f32[n]; i = NonZero(x); j = Transpose(i); y = ScatterND(x, j, v);"
          "v = GatherND(x, j); out y; out v",
          "f32[2]{0,0}", "f32[2]{0,0} f32[0]{}");
    gives("GatherND counts negative coordinates from the end of their own dimensions",
          "opset 20; in x i32[a,b]; const i i64[1,2]{1,-1}; y = GatherND(x, i); out y",
          "i32[2,3]{1,2,3,4,5,6}", "i32[1]{6}");
    gives("a Range that ends before it starts is empty",
          "opset 20; in n i64[]; const zero i64[]{0}; const one i64[]{1}; y = Range(zero, n, one); "
          "out y",
          "i64[]{-2}", "i64[0]{}");
    gives("DepthToSpace works on symbolic sizes",
          "opset 13; in x i32[n,4,h,w]; y = DepthToSpace<blocksize=2>(x); out y",
          "i32[1,4,1,2]{1,2,3,4,5,6,7,8}", "i32[1,1,2,4]{1,3,2,4,5,7,6,8}");
}

static void dtypes(void) {
    gives(
        "an f16 model stays f16",
        "opset 20; in x f16[1,2]; const w f16[2,1]{2,4}; p = MatMul(x, w); y = Softsign(p); out y",
        "f16[1,2]{0.5,0.5}", "f16[1,1]{0.75}");
    gives("a bf16 model stays bf16",
          "opset 22; in x bf16[2]; y = ReduceL2(x); z = LeakyRelu<alpha=0.5>(x); out y; out z",
          "bf16[2]{3,-4}", "bf16[1]{5} bf16[2]{3,-2}");
    gives("the mean of integers is an integer", "opset 13; in x i32[2]; y = ReduceMean(x); out y",
          "i32[2]{-3,-4}", "i32[1]{-3}");
    gives("a cast to an 8-bit float saturates unless told not to",
          "opset 21; in x f32[1]; a = Cast<to=17>(x); b = Cast<to=17, saturate=0>(x); out a; out b",
          "f32[1]{1000}", "f8e4m3fn[1]{448} f8e4m3fn[1]{nan}");
    gives("weights may be typed lists, 4-bit ones packed",
          "opset 21; const a f16[2] listed {1,-2}; const b i4[3] listed {-8,7,1};"
          "const c i64[1] listed {-5}; const d f32[2] listed {1,2}; e = Cast<to=6>(b);"
          "out a; out e; out c; out d",
          "", "f16[2]{1,-2} i32[3]{-8,7,1} i64[1]{-5} f32[2]{1,2}");
}

static void n_grams(void) {
    gives("TfIdfVectorizer weighs the n-grams that it counts",
          "opset 9; in x i64[n]; y = TfIdfVectorizer<mode='TFIDF', min_gram_length=1, "
          "max_gram_length=2,"
          "max_skip_count=1, pool_int64s=[7,9,7,7], ngram_counts=[0,2], ngram_indexes=[0,1,2],"
          "weights=[0.5,2.0,10.0]>(x); out y",
          "i64[4]{7,1,7,7}", "f32[3]{1.5,0,20}");
    refuses(
        "TfIdfVectorizer checks its pool",
        "opset 9; in x i64[n]; y = TfIdfVectorizer<mode='TF', min_gram_length=1, max_gram_length=1,"
        "pool_int64s=[7,9], ngram_counts=[0], ngram_indexes=[0]>(x); out y",
        NULL, TN_ERROR_FORMAT, "disagree");
}

static void random_numbers(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_graph *fresh =
        load_text(s, "opset 20; y = RandomUniform<shape=[4000], low=2.0, high=4.0>(); out y");
    tn_tensor *first = run_text(s, fresh, "");
    tap_tensor(s, tn_mean(s, first, TN_DIMS(), false), TN_DIMS(), VALUES(3), 0.06,
               "RandomUniform lies round the middle of its range");
    tap_ok(!tn_equal(s, first, run_text(s, fresh, "")), "each run draws new numbers");

    tn_graph *seeded =
        load_text(s, "opset 20; y = RandomNormal<shape=[4000], scale=3.0, seed=1.0>(); out y");
    first = run_text(s, seeded, "");
    tap_tensor(s, tn_std(s, first, TN_DIMS(), 1, false), TN_DIMS(), VALUES(3), 0.2,
               "RandomNormal has its scale");
    tap_ok(tn_equal(s, first, run_text(s, seeded, "")), "a seed repeats in a new plan");

    const char *const draws[][3] = {
        {"Multinomial draws by the softmax", "Multinomial<sample_size=4000>(p)",
         "f32[1,2]{0,1.0986}"},
        {"Bernoulli draws by its input", "Bernoulli(e)", "f32[1,1]{0.75}"},
        {"Dropout in training keeps the mean", "Dropout(e, ratio, yes)", "f32[1,1]{0.75}"}};
    for (size_t i = 0; i < sizeof draws / sizeof *draws; i++) {
        char model[256];
        snprintf(model, sizeof model,
                 "opset 20; in p f32; const n i64[3]{4000,1,1}; const ratio f32[]{0.25};"
                 "const yes bool[]{1}; e = Expand(p, n); y = %s; out y",
                 draws[i][1]);
        tn_tensor *y = tn_to(s, run_text(s, load_text(s, model), draws[i][2]), TN_F32, NULL);
        tap_tensor(s, tn_mean(s, y, TN_DIMS(), false), TN_DIMS(), VALUES(0.75), 0.05, "%s",
                   draws[i][0]);
    }
    tn_scope_free(s);
}

static void old_and_new_files(void) {
    gives("an operator runs in a newer opset that did not change it",
          "opset 29; in x f32[2]; y = Relu(x); out y", "f32[2]{-1,2}", "f32[2]{0,2}");
    gives("and in one that is later than any that is known",
          "opset 99; in x f32[2]; y = Relu(x); out y", "f32[2]{-1,2}", "f32[2]{0,2}");
    refuses("but not with an attribute that such an opset brought",
            "opset 99; in x f32[2]; y = Relu<floor=1.0>(x); out y", NULL, TN_ERROR_UNSUPPORTED,
            "attribute 'floor' is not supported");
    gives("BatchNormalization of opset 6 runs, also with vectors that claim not to be spatial",
          "opset 6; in x f32[1,1,2]; const one f32[1]{1}; const v f32[1]{4};"
          "y = BatchNormalization<is_test=1, spatial=0, epsilon=0.0>(x, one, one, one, v); out y",
          "f32[1,1,2]{3,5}", "f32[1,1,2]{2,3}");
    gives("an axis that is listed twice is reduced once",
          "opset 11; in x i32[2,2]; y = ReduceSum<axes=[0,-2], keepdims=0>(x); out y",
          "i32[2,2]{1,2,3,4}", "i32[2]{4,6}");
    gives("ImageScaler scales, and adds a bias to each channel",
          "opset 7; in x f32[1,2,1,2]; y = ImageScaler<scale=2.0, bias=[10.0,20.0]>(x); out y",
          "f32[1,2,1,2]{1,2,3,4}", "f32[1,2,1,2]{12,14,26,28}");
}

static tn_tensor *next_run(tn_scope *s, tn_plan *plan) {
    tn_tensor *y = NULL;
    tn_plan_run(s, plan, NULL, 0, &y, 1);
    return y;
}

static void seeded_sequences(void) {
    static const char *const nodes[] = {
        "RandomUniform<shape=[8,8], seed=0.0>()",
        "RandomNormal<shape=[8,8], seed=0.5>()",
        "RandomUniformLike<seed=1.0>(half)",
        "RandomNormalLike<seed=1.0>(half)",
        "Bernoulli<seed=2.0>(half)",
        "Multinomial<sample_size=8, seed=3.0>(half)",
        "Dropout<seed=4>(half, ratio, yes)",
        "Loop<body={in i; in c; r = RandomNormalLike<seed=5.0>(half); out c; out r}>(two, yes)"};
    tn_scope *s = tn_scope_new(NULL);
    tn_tensor *first = NULL;
    for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++) {
        char model[400];
        snprintf(model, sizeof model,
                 "opset 20; const n i64[2]{8,8}; const ratio f32[]{0.5}; const yes bool[]{1};"
                 "const two i64[]{2}; half = Expand(ratio, n); y = %s; out y",
                 nodes[i]);
        tn_graph *graph = load_text(s, model);
        tn_plan *plan = tn_plan_new(s, graph, NULL);
        first = next_run(s, plan);
        tn_tensor *second = next_run(s, plan);
        tap_ok(second && !tn_equal(s, first, second), "%s draws anew in each run", nodes[i]);

        tn_manual_seed(s, i);
        plan = tn_plan_new(s, graph,
                           &(tn_plan_options){sizeof(tn_plan_options), .skip_passes = "all"});
        tap_ok(tn_equal(s, first, next_run(s, plan)) && tn_equal(s, second, next_run(s, plan)),
               "and another plan repeats that sequence, whatever the scope's seed");
    }
    tap_ok(first && !tn_equal(s, tn_select(s, first, 0, 0), tn_select(s, first, 0, 1)),
           "each turn of a loop draws anew");

    tn_graph *graph = load_text(s, "opset 20; y = RandomUniform<shape=[8], seed=7.0>(); out y");
    tn_graph_save(s, tap_scratch_path("seeded.onnx"), graph);
    tn_graph *saved = tn_graph_load(s, tap_scratch_path("seeded.onnx"));
    tap_ok(tn_equal(s, run_text(s, graph, ""), run_text(s, saved, "")), "saving keeps the seed");

    graph =
        load_text(s, "opset 20; const n i64[1]{1000}; const ratio f32[]{0.5}; const yes bool[]{1};"
                     "x = Expand(ratio, n); y = Dropout<seed=4>(x, ratio, yes); out y");
    first = run_text(s, graph, "");
    tap_tensor(s, tn_slice(s, first, 0, 992, 1000, 1), TN_DIMS(8), VALUES(1, 0, 1, 0, 1, 1, 0, 0),
               0, "a seeded Dropout keeps what NumPy's RandomState(4).uniform does");
    tn_graph_save(s, tap_scratch_path("dropout.onnx"), graph);
    saved = tn_graph_load(s, tap_scratch_path("dropout.onnx"));
    tap_ok(tn_equal(s, first, run_text(s, saved, "")), "also once it is saved");
    tn_scope_free(s);
}

int main(void) {
    attributes_that_became_inputs();
    softmax_by_opset();
    windows();
    extremes();
    unknown_until_the_run();
    dtypes();
    n_grams();
    random_numbers();
    old_and_new_files();
    seeded_sequences();
    return tap_done();
}
