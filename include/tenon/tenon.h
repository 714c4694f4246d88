/* tenon: tensors, graphs and models for C programs. This header has all that a program needs;
 * plugins include <tenon/plugin.h>. */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <tenon/attr.h>
#include <tenon/autograd.h>
#include <tenon/base.h>
#include <tenon/call.h>
#include <tenon/capture.h>
#include <tenon/collective.h>
#include <tenon/create.h>
#include <tenon/device.h>
#include <tenon/dtype.h>
#include <tenon/element.h>
#include <tenon/graph.h>
#include <tenon/index.h>
#include <tenon/io.h>
#include <tenon/layers.h>
#include <tenon/linalg.h>
#include <tenon/log.h>
#include <tenon/map.h>
#include <tenon/math.h>
#include <tenon/nn.h>
#include <tenon/plan.h>
#include <tenon/print.h>
#include <tenon/quantized.h>
#include <tenon/reduce.h>
#include <tenon/scope.h>
#include <tenon/signal.h>
#include <tenon/statistics.h>
#include <tenon/tensor.h>
#include <tenon/train.h>
#include <tenon/view.h>

#endif
