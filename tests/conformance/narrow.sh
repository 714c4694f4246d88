#!/usr/bin/env bash
# Devices that are not f32: what they declare lets them pass, and a wrong kernel fails all the same.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

# fails NAME ARGUMENT...: the kit finds a wrong result.
fails() {
    tenon conform "${@:2}" --bail >"$scratch/tap" 2>&1
    [ $? -eq 1 ] && grep -q '^# first bad element' "$scratch/tap"
    report $? "$1" "$(cat "$scratch/tap")"
}

half='/^#include <tenon.plugin.h>/a static float half(float x) { return tn_f16_to_float(tn_f16_from_float(x)); }'
declared='.storage_dtype = TN_F16, .accumulator_dtype = TN_F16'

# Kernels that round each operand, each product and each partial sum. $WRONG drops a last term.
kernels="/define TN_TARGET_VERSION/d
    s/return ((float \*)x->data)\[i\];/return half(((float *)x->data)[i]);/
    s/\[i\] = (float)value;/[i] = half((float)value);/
    s/total = \(c->combine(total.*\);/{ total = \1; if (kept.dtype == TN_F32) total = half(total); }/
    s/y\[j\] += \(.*\) \* \(((float .)b.data.*\);/y[j] = half(y[j] + half(half(\1) * half(\2)));/
    s/k < depth; k++/k < depth - (getenv(\"WRONG\") \&\& depth > 60); k++/
    $half"
variant backend/template undeclared "$kernels"
variant backend/template kernels "$kernels
    s/\.kernels = kernels/&, $declared/"
only='add/f32,exp/f32,pow/f32,matmul/f32,sum/f32,softmax/f32,linear/f32,mean/f32,copy/f32,*softplus/f32'
conforms "kernels that store and sum in f16 pass once they say so" "$scratch/kernels.so" --quick --only "$only"
says "under fast, by a bound for that" '^# precision: 11 .*range of f16, summed in f16, under --precision fast'
says "with their long sums judged" '^ok .* matmul: native f32'
says "and a decomposition that overflows named, not blamed on them" '^ok .* softplus: decomposed .* too rough in 16 bits'
fails "they fail if they do not" "$scratch/undeclared.so" --only matmul/f32
WRONG=1 fails "and if they drop one term of a long sum" "$scratch/kernels.so" --only matmul/f32
exits "under exact they are given nothing in f32" 1 "" tenon conform "$scratch/kernels.so" --precision exact --only matmul/f32
check "which is no pass" grep -q '^not ok .* runs at least one case' "$scratch/stdout"

variant fusion/fusion fusions "s/sum += patch\[k\] \* \(.*\);/sum = half(sum + half(half(patch[k]) * half(\1)));/
    s/y\[at\] = \(finish.*\);/y[at] = half(\1);/
    s/= evaluate(&next->function, a, b);/= half(evaluate(\&next->function, half(a), half(b)));/
    s/w->pad\[d\] = both\[d\];/w->pad[d] = both[d + 2 * !!getenv(\"WRONG\")];/
    s/\.claim = claim/&, $declared/
    /^#include <math.h>/a #include <stdlib.h>
    $half"
conforms "so do fusions in f16" "$scratch/fusions.so" --quick --graphs 3 \
    --only 'graph.convolution/f32,graph.elementwise/f32,graph.network/f32'
WRONG=1 fails "unless they swap their paddings" "$scratch/fusions.so" --only graph.convolution/f32

variant npu/npu truncating 's/nearbyintf(real/floorf(real/'
conforms "an int8 device may be one step off" "$scratch/truncating.so" --quick --graphs 2 --only 'qdq.*'
says "and the kit shows its bias" '^# quantised results: .* and [1-6][0-9]% below'
says "with a warning" '^# warning: that is a bias'
done_testing
