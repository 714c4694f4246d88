/* Flash attention: no matrix of scores is stored. For each head,
 *
 *     out[queries, value_dim] = softmax(scale * Q[queries, key_dim] K[keys, key_dim]^T + mask) V
 *
 * A work-group takes ATTENTION_QUERIES queries through the keys, KEYS at a time. The softmax is
 * online: the sums are rescaled whenever a query's running maximum rises. Each query has LANES
 * work-items; each of those scores RUN keys, and sums RUN of every KEYS columns of V. */
#define KEYS 32
#define LANES (GROUP_SIZE / ATTENTION_QUERIES)
#define RUN (KEYS / LANES)
#define KEY_LD (KEYS + 4)
#define VALUE_LD (ATTENTION_MAX_DIM + 4)
#define EACH_OF_RUN UNROLL for (int j = 0; j < RUN; j++)
#define EACH_RUN UNROLL for (int r = 0; r < ATTENTION_MAX_DIM / KEYS; r++)

enum { QUERY, KEY, VALUE, MASK, KEEP };

FUNCTION int offset_of(ARGUMENT const attention_arguments *a, int operand, int row, int column) {
    return row * a->strides[operand][0] + column * a->strides[operand][1];
}

/* What the mask adds to a score. */
FUNCTION number mask_term(ARGUMENT const attention_arguments *a, memory mask, int origin, int query,
                          int key) {
    if (!a->mask_dtype) return 0;
    int at = origin + offset_of(a, MASK, query, key);
    if (a->mask_dtype == TN_BOOL) return mask[at] ? 0 : -FLOAT_INFINITY;
    return load(mask, a->dtype, at);
}

/* The sum of 0 * x over every `key_step`th key from `first` and every `step`th of `columns` from
 * `column`: 0 if all of those are finite, else NaN. */
FUNCTION number times_zero(ARGUMENT const attention_arguments *a, memory x, int operand, int origin,
                           int first, int key_step, int column, int step, int columns) {
    number sum = 0;
    for (int key = first; key < a->keys; key += key_step)
        for (int e = column; e < columns; e += step)
            sum += 0 * load(x, a->dtype, origin + offset_of(a, operand, key, e));
    return sum;
}

KERNEL(attention, attention_arguments) {
    LOCAL_ARRAY number queries[ATTENTION_QUERIES][ATTENTION_MAX_DIM + 1];
    LOCAL_ARRAY number tile[ATTENTION_MAX_DIM * KEY_LD]; /* the keys, transposed; then the values */
    LOCAL_ARRAY number weights[ATTENTION_QUERIES][KEYS + 1];
    LOCAL_ARRAY number maxima[ATTENTION_QUERIES][LANES];
    uint32_t blocks = (a.queries - 1) / ATTENTION_QUERIES + 1, batch = (uint32_t)GROUP_ID / blocks;
    int first_query = (uint32_t)GROUP_ID % blocks * ATTENTION_QUERIES;
    int row = LOCAL_ID / LANES, lane = LOCAL_ID % LANES, query = first_query + row;
    int end = a.is_causal ? min_int(a.keys, first_query + ATTENTION_QUERIES) : a.keys;
    int padded_dim = (a.value_dim + KEYS - 1) / KEYS * KEYS;

    int origin = locate(&a.walk, QUERY, batch), key_origin = locate(&a.walk, KEY, batch);
    int value_origin = locate(&a.walk, VALUE, batch), mask_origin = locate(&a.walk, MASK, batch);
    int keep_origin = locate(&a.walk, KEEP, batch);
    for (int e = lane; e < a.key_dim; e += LANES) {
        int at = origin + offset_of(&a, QUERY, query, e);
        queries[row][e] = query < a.queries ? load(BUFFER(1), a.dtype, at) * NUMBER_OF(a.scale) : 0;
    }

    /* A key that is masked for the whole group still counts if it or its value is not finite. */
    maxima[row][lane] = times_zero(&a, BUFFER(2), KEY, key_origin, end + row, ATTENTION_QUERIES,
                                   lane, LANES, a.key_dim) +
                        times_zero(&a, BUFFER(3), VALUE, value_origin, end + row, ATTENTION_QUERIES,
                                   lane, LANES, a.value_dim);
    BARRIER();
    for (int i = 0; i < GROUP_SIZE && end < a.keys; i++)
        if (maxima[i / LANES][i % LANES] != 0) end = a.keys;

    number running_max = -FLOAT_INFINITY, total = 0;
    number acc[ATTENTION_MAX_DIM / KEYS][RUN], scores[RUN];
    EACH_RUN EACH_OF_RUN acc[r][j] = 0;
    number prescale = 1 / ((number)a.keys + 1); /* keeps the sums below the largest value */
    int first = 0;
    do {
        for (int k = row; k < KEYS; k += ATTENTION_QUERIES)
            for (int e = lane; e < a.key_dim; e += LANES)
                tile[e * KEY_LD + k] =
                    first + k < end
                        ? load(BUFFER(2), a.dtype, key_origin + offset_of(&a, KEY, first + k, e))
                        : 0;
        BARRIER();

        EACH_OF_RUN scores[j] = 0;
        for (int e = 0, key_dim = query < a.queries ? a.key_dim : 0; e < key_dim; e++)
            EACH_OF_RUN scores[j] += queries[row][e] * tile[e * KEY_LD + lane * RUN + j];
        number new_max = running_max;
        EACH_OF_RUN {
            int key = first + lane * RUN + j;
            if (query < a.queries && key < a.keys) {
                int at = keep_origin + offset_of(&a, KEEP, query, key);
                if (a.has_keep && load(BUFFER(5), a.dtype, at) == 0) scores[j] = 0;
                scores[j] += mask_term(&a, BUFFER(4), mask_origin, query, key);
                if (a.is_causal && key > query) scores[j] -= FLOAT_INFINITY;
            } else {
                scores[j] = -FLOAT_INFINITY;
            }
            new_max = scores[j] > new_max ? scores[j] : new_max;
        }
        maxima[row][lane] = new_max;
        BARRIER();

        UNROLL for (int i = 0; i < LANES; i++) {
            new_max = maxima[row][i] > new_max ? maxima[row][i] : new_max;
        }
        number shift = new_max == -FLOAT_INFINITY ? 0 : new_max;
        number rescale = exp(running_max - shift);
        running_max = new_max;
        EACH_OF_RUN weights[row][lane * RUN + j] = exp(scores[j] - shift) * prescale;
        for (int k = row; k < KEYS; k += ATTENTION_QUERIES)
            for (int e = lane; e < padded_dim; e += LANES)
                tile[k * VALUE_LD + e] =
                    first + k < end && e < a.value_dim
                        ? load(BUFFER(3), a.dtype,
                               value_origin + offset_of(&a, VALUE, first + k, e))
                        : 0;
        BARRIER();

        total *= rescale;
        UNROLL for (int k = 0; k < KEYS; k++) total += weights[row][k];
        EACH_RUN {
            int keys = query < a.queries && r * KEYS < padded_dim ? KEYS : 0;
            EACH_OF_RUN acc[r][j] *= rescale;
            for (int k = 0; k < keys; k++)
                EACH_OF_RUN acc[r][j] +=
                    weights[row][k] * tile[k * VALUE_LD + r * KEYS + lane * RUN + j];
        }
        BARRIER();
    } while ((first += KEYS) < end);

    EACH_RUN EACH_OF_RUN {
        int column = r * KEYS + lane * RUN + j;
        if (query >= a.queries || column >= a.value_dim) continue;
        number result = acc[r][j] / total;
        if (a.keys == 0 || (total == 0 && a.nan_rule == ATTENTION_ZEROS_IF_ALL_MASKED)) result = 0;
        if (!(total > 0) && a.nan_rule == ATTENTION_NAN_WEIGHTS_ARE_ZERO)
            result = times_zero(&a, BUFFER(3), VALUE, value_origin, 0, 1, column, 1, column + 1);
        store(BUFFER(0), a.dtype, (batch * a.queries + query) * a.value_dim + column, result);
    }
}
