/* Takes a sound file to text with Whisper.
 *
 *     transcribe FOLDER SPEECH.wav
 *
 * FOLDER has model.safetensors and tokenizer.json from openai/whisper-tiny, or from a larger model
 * of that family. The sound may have any sample rate, and is heard in pieces of 30 seconds. */
#include <stdio.h>
#include <string.h>
#include <tenon/text.h>

enum { RATE = 16000, PIECE = 30 * RATE, N_FFT = 400, HOP = 160, HEAD = 64 };
enum { MOST_LAYERS = 32, MOST_TOKENS = 228 };

typedef struct keys_and_values {
    tn_tensor *keys, *values; /* [1, heads, positions, HEAD] */
} keys_and_values;

typedef struct whisper {
    tn_map *weights;
    tn_tokenizer *tokenizer;
    char place[48]; /* what the names of the present layer's weights start with */
    keys_and_values heard[MOST_LAYERS], said[MOST_LAYERS];
} whisper;

/* TN_NONE for a bias that the model lacks. */
static tn_tensor *weight(tn_scope *s, const whisper *w, const char *module, const char *kind) {
    char name[128];
    snprintf(name, sizeof name, "%s%s.%s", w->place, module, kind);
    if (strcmp(kind, "bias") == 0 && tn_map_find(w->weights, name) < 0) return TN_NONE;
    return tn_map_get(s, w->weights, name);
}

/* Goes to a layer of the "encoder" or "decoder" or, if it has no such layer, to that itself. */
static bool enter(whisper *w, const char *half, int layer) {
    char name[128];
    snprintf(w->place, sizeof w->place, "model.%s.layers.%d.", half, layer);
    snprintf(name, sizeof name, "%sfc1.weight", w->place);
    if (layer < MOST_LAYERS && tn_map_find(w->weights, name) >= 0) return true;
    snprintf(w->place, sizeof w->place, "model.%s.", half);
    return false;
}

static tn_tensor *linear(tn_scope *s, const whisper *w, const char *module, tn_tensor *x) {
    return tn_linear(s, x, weight(s, w, module, "weight"), weight(s, w, module, "bias"));
}

static tn_tensor *norm(tn_scope *s, const whisper *w, const char *module, tn_tensor *x) {
    return tn_layer_norm(s, x, TN_DIMS(tn_size(x, -1)), weight(s, w, module, "weight"),
                         weight(s, w, module, "bias"), 1e-5);
}

static tn_tensor *heads(tn_scope *s, const whisper *w, const char *module, tn_tensor *x) {
    x = tn_view(s, linear(s, w, module, x), TN_DIMS(1, tn_size(x, 1), -1, HEAD));
    return tn_transpose(s, x, 1, 2);
}

/* x plus what its queries find. */
static tn_tensor *attend(tn_scope *s, const whisper *w, const char *output, tn_tensor *x,
                         tn_tensor *queries, keys_and_values memory) {
    tn_tensor *found = tn_scaled_dot_product_attention(s, queries, memory.keys, memory.values,
                                                       TN_NONE, false, 0, false);
    return tn_add(s, x, linear(s, w, output, tn_flatten(s, tn_transpose(s, found, 1, 2), 2, 3)));
}

/* `past` has the earlier positions, if any, and gains these. */
static tn_tensor *attend_to_self(tn_scope *s, const whisper *w, tn_tensor *x,
                                 keys_and_values *past) {
    tn_tensor *y = norm(s, w, "self_attn_layer_norm", x);
    tn_tensor *keys = heads(s, w, "self_attn.k_proj", y),
              *values = heads(s, w, "self_attn.v_proj", y);
    past->keys = past->keys ? tn_cat(s, (tn_tensor *[]){past->keys, keys}, 2, 2) : keys;
    past->values = past->values ? tn_cat(s, (tn_tensor *[]){past->values, values}, 2, 2) : values;
    return attend(s, w, "self_attn.out_proj", x, heads(s, w, "self_attn.q_proj", y), *past);
}

static tn_tensor *feed_forward(tn_scope *s, const whisper *w, tn_tensor *x) {
    tn_tensor *y = linear(s, w, "fc1", norm(s, w, "final_layer_norm", x));
    return tn_add(s, x, linear(s, w, "fc2", tn_gelu(s, y, false)));
}

/* [1, samples] to [1, mels, 3000] */
static tn_tensor *log_mel(tn_scope *s, tn_tensor *sound, int64_t mels) {
    sound = tn_pad(s, sound, TN_DIMS(0, PIECE - tn_size(sound, 1)), "constant", 0);
    tn_tensor *window = tn_hann_window(s, N_FFT, true, TN_F32);
    tn_tensor *spectrum = tn_stft(s, sound, N_FFT, HOP, 0, window, true, "reflect", false, true);
    tn_tensor *power = tn_square(s, tn_complex_abs(s, tn_index(s, spectrum, ":, :, :-1")));
    tn_tensor *filters =
        tn_melscale_fbanks(s, N_FFT / 2 + 1, 0, 8000, mels, RATE, "slaney", "slaney");
    tn_tensor *x = tn_matmul(s, tn_transpose(s, filters, 0, 1), power);
    x = tn_log10(s, tn_clamp(s, x, tn_float(s, 1e-10), TN_NONE));
    x = tn_maximum(s, x, tn_sub(s, tn_max(s, x), tn_int(s, 8)));
    return tn_div(s, tn_add(s, x, tn_int(s, 4)), tn_int(s, 4));
}

/* Runs the encoder, and leaves each layer of the decoder what it will attend to. */
static void hear(tn_scope *s, whisper *w, tn_tensor *sound) {
    enter(w, "encoder", -1);
    tn_tensor *x = log_mel(s, sound, tn_size(weight(s, w, "conv1", "weight"), 1));
    for (int stride = 1; stride <= 2; stride++) {
        const char *module = stride == 1 ? "conv1" : "conv2";
        x = tn_conv1d(s, x, weight(s, w, module, "weight"), weight(s, w, module, "bias"),
                      TN_DIMS(stride), TN_DIMS(1), TN_DIMS(), 1);
        x = tn_gelu(s, x, false);
    }
    x = tn_add(s, weight(s, w, "embed_positions", "weight"), tn_transpose(s, x, 1, 2));
    for (int layer = 0; enter(w, "encoder", layer); layer++) {
        uint64_t mark = tn_mark(s);
        x = tn_drop_since(s, mark,
                          feed_forward(s, w, attend_to_self(s, w, x, &(keys_and_values){0})));
    }
    x = norm(s, w, "layer_norm", x);
    for (int layer = 0; enter(w, "decoder", layer); layer++) {
        w->heard[layer].keys = tn_contiguous(s, heads(s, w, "encoder_attn.k_proj", x));
        w->heard[layer].values = tn_contiguous(s, heads(s, w, "encoder_attn.v_proj", x));
        w->said[layer] = (keys_and_values){0};
    }
}

/* The scores of the tokens that may follow this one. */
static tn_tensor *predict(tn_scope *s, whisper *w, int32_t token, int position) {
    enter(w, "decoder", -1);
    tn_tensor *embeddings = weight(s, w, "embed_tokens", "weight");
    tn_tensor *x = tn_add(s, tn_select(s, embeddings, 0, token),
                          tn_select(s, weight(s, w, "embed_positions", "weight"), 0, position));
    x = tn_view(s, x, TN_DIMS(1, 1, -1));
    for (int layer = 0; enter(w, "decoder", layer); layer++) {
        x = attend_to_self(s, w, x, &w->said[layer]);
        tn_tensor *queries =
            heads(s, w, "encoder_attn.q_proj", norm(s, w, "encoder_attn_layer_norm", x));
        x = feed_forward(s, w, attend(s, w, "encoder_attn.out_proj", x, queries, w->heard[layer]));
    }
    return tn_flatten(s, tn_linear(s, norm(s, w, "layer_norm", x), embeddings, TN_NONE), 0, -1);
}

static int32_t id_of(const whisper *w, const char *token) {
    return tn_token_id(w->tokenizer, token, strlen(token));
}

/* The likeliest token in [first, end). */
static int32_t best(tn_scope *s, tn_tensor *scores, int32_t first, int32_t end) {
    return first +
           (int32_t)tn_item_as_int64(s, tn_argmax_flat(s, tn_slice(s, scores, 0, first, end, 1)));
}

/* The tokens are a start, a language, a task, a request for no timestamps, and then the text. A
 * model for English alone has no language or task. Each step's memory goes after the next. */
static void transcribe(tn_scope *s, whisper *w, tn_tensor *sound) {
    hear(s, w, sound);
    const int32_t start = id_of(w, "<|startoftranscript|>"), end = id_of(w, "<|endoftext|>");
    const int prompt = end == 50256 ? 2 : 4;
    int32_t tokens[MOST_TOKENS] = {start, 0, id_of(w, "<|transcribe|>")};
    tokens[prompt - 1] = id_of(w, "<|notimestamps|>");
    tn_scope *steps[] = {tn_scope_new(s), tn_scope_new(s)};
    int count = 1;
    for (; count < MOST_TOKENS && tokens[count - 1] != end && !tn_scope_status(s); count++) {
        tn_scope *step = steps[count % 2];
        tn_scope_reset(step);
        tn_tensor *scores = predict(step, w, tokens[count - 1], count - 1);
        if (count >= prompt)
            tokens[count] = best(step, scores, 0, end + 1);
        else if (count == 1 && prompt == 4)
            tokens[count] = best(step, scores, start + 1, id_of(w, "<|translate|>"));
        if (tn_scope_status(step)) tn_fail(s, tn_scope_status(step), "%s", tn_scope_message(step));
    }
    const char *text = tn_decode(s, w->tokenizer, tokens + prompt, count - prompt, false, NULL);
    if (text) puts(text + (*text == ' '));
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s FOLDER SPEECH.wav\n", argv[0]);
        return 2;
    }
    tn_scope *s = tn_scope_new(NULL);
    const tn_attr form[] = {tn_attr_int("sample_rate", RATE), tn_attr_int("mono", 1)};
    tn_tensor *sound = tn_load_with(s, argv[2], form, 2);
    char path[4096];
    snprintf(path, sizeof path, "%s/model.safetensors", argv[1]);
    whisper w = {.weights = tn_load_map(s, path, NULL, 0),
                 .tokenizer = tn_tokenizer_load(s, argv[1])};
    for (int i = 0; i < tn_map_count(w.weights); i++) /* the largest models are stored in f16 */
        tn_map_set(s, w.weights, tn_map_name(w.weights, i),
                   tn_to(s, tn_map_tensor(w.weights, i), TN_F32, NULL));

    for (int64_t first = 0; first < tn_size(sound, 1) && !tn_scope_status(s); first += PIECE) {
        tn_scope *piece = tn_scope_new(s);
        transcribe(piece, &w, tn_slice(piece, sound, 1, first, first + PIECE, 1));
        if (tn_scope_status(piece))
            tn_fail(s, tn_scope_status(piece), "%s", tn_scope_message(piece));
        tn_scope_free(piece);
    }
    const bool has_failed = tn_scope_status(s) != TN_OK;
    if (has_failed) fprintf(stderr, "%s\n", tn_scope_message(s));
    tn_scope_free(s);
    return has_failed;
}
