/* Elementwise steps on a few elements, which no compiling would pay for: the steps are arguments,
 * and every work-item takes the same branches. LONG_STEPS says whether it knows them all. */
#include "map_steps.cl"

#if LONG_STEPS
#define KNOWN_STEPS(X) MAP_PLAIN_STEPS(X) MAP_LONG_STEPS(X)
#else
#define KNOWN_STEPS(X) MAP_PLAIN_STEPS(X)
#endif

FUNCTION number real_step(int op, int from, number x, number y, number z) {
#define REAL_CASE(name, real, whole)                                                               \
    case MAP_##name: return real_##name(from, x, y, z);
    switch (op) { KNOWN_STEPS(REAL_CASE) }
    return 0;
}

FUNCTION int64_t whole_step(int op, int from, int64_t x, int64_t y, int64_t z, memory faults) {
#define WHOLE_CASE(name, real, whole)                                                              \
    case MAP_##name: return whole_##name(from, x, y, z, faults);
    switch (op) { KNOWN_STEPS(WHOLE_CASE) }
    return 0;
}

/* A work-item's values lie GROUP_SIZE apart in local memory, which unlike registers can be indexed:
 * its inputs, and then its results. */
#define SMALL_INPUTS (SMALL_OPERANDS - 1)

FUNCTION map_value read_value(ARGUMENT const map_small_arguments *a, LOCAL map_value *own, int n) {
    if (n < MAP_FIRST_CONSTANT) return own[n * GROUP_SIZE];
    if (n < MAP_FIRST_RESULT) return a->constants[n - MAP_FIRST_CONSTANT];
    return own[(SMALL_INPUTS + n - MAP_FIRST_RESULT) * GROUP_SIZE];
}

#define OPERAND(k)                                                                                 \
    ((k) == 0   ? BUFFER(0)                                                                        \
     : (k) == 1 ? BUFFER(1)                                                                        \
     : (k) == 2 ? BUFFER(2)                                                                        \
     : (k) == 3 ? BUFFER(3)                                                                        \
     : (k) == 4 ? BUFFER(4)                                                                        \
     : (k) == 5 ? BUFFER(5)                                                                        \
                : BUFFER(6))

KERNEL(map_small, map_small_arguments) {
    LOCAL_ARRAY map_value values[(SMALL_INPUTS + SMALL_STEPS) * GROUP_SIZE];
    LOCAL map_value *own = values + LOCAL_ID;
    uint32_t n = ITEM_ID;
    if (n >= a.count || STOPPED_BY_FAULT) return;
    for (int i = 0, k = a.output_count; i < a.input_count; i++, k++)
        own[i * GROUP_SIZE] = load_value(OPERAND(k), a.dtypes[k], locate(&a.walk, k, n));
    for (int i = 0; i < a.step_count; i++) {
        int op = a.steps[i].op, from = a.steps[i].from, to = a.steps[i].to;
        map_value x = read_value(&a, own, a.steps[i].operands[0]);
        map_value y = read_value(&a, own, a.steps[i].operands[1]);
        map_value z = read_value(&a, own, a.steps[i].operands[2]);
        own[(SMALL_INPUTS + i) * GROUP_SIZE] =
            is_real(from)
                ? real_as(to, real_step(op, from, NUMBER_OF(x), NUMBER_OF(y), NUMBER_OF(z)))
                : whole_as(from, to, whole_step(op, from, x, y, z, BUFFER(7)));
    }
    for (int k = 0; k < a.output_count; k++)
        store_value(OPERAND(k), a.dtypes[k], locate(&a.walk, k, n),
                    read_value(&a, own, a.results[k]));
}
