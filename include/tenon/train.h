/* Training: optimisers, schedules, batches, clipping, and the state that a checkpoint holds.
 *
 * Parameters come as a map. Its entries that require no gradient, such as frozen weights and batch
 * norm's running statistics, are left alone. Clipping and steps also work in a recording scope. */
#ifndef TENON_TRAIN_H
#define TENON_TRAIN_H

#include <tenon/attr.h>

TN_BEGIN_DECLS

typedef struct tn_optimizer tn_optimizer;

/* An optimiser with the meaning and the defaults of torch.optim, which a scope owns like any
 * object. It holds the tensors that the map has now. Each kind takes these options:
 *   "sgd"             lr, weight_decay, momentum, dampening, nesterov
 *   "adam", "adamw"   lr, weight_decay, beta1, beta2, eps
 * and loss_scale, which turns loss scaling on from that value, with growth_interval (2000). */
TN_API tn_optimizer *tn_optimizer_new(tn_scope *s, const char *kind, const tn_map *parameters,
                                      const tn_attr *options, int count);

/* tn_backward for the optimiser's parameters alone, and with its loss scaling: the pass starts from
 * the scale, and the gradients are divided by it again before they are added. */
TN_API tn_status tn_optimizer_backward(tn_scope *s, tn_optimizer *optimizer, tn_tensor *loss);

/* Updates each parameter that has a gradient, and clears that gradient. Fails if none has one.
 * Under loss scaling, a gradient that is not finite skips the update and halves the scale, and
 * growth_interval updates in a row double it. */
TN_API tn_status tn_optimizer_step(tn_scope *s, tn_optimizer *optimizer);

/* Sets the learning rate, for steps that are already captured too. */
TN_API tn_status tn_optimizer_set_lr(tn_scope *s, tn_optimizer *optimizer, double lr);

/* A checkpoint for tn_save_map and tn_restore. It holds the live tensors, not copies: every entry
 * of the parameters under its own name, and the optimiser's under "optimizer.". */
TN_API tn_map *tn_optimizer_state(tn_scope *s, tn_optimizer *optimizer);

/* Writes into each tensor of `state` the one of its name in `saved`, which may have more. Fails,
 * having written nothing, if one is missing or has another shape or kind of dtype. */
TN_API tn_status tn_restore(tn_scope *s, const tn_map *state, const tn_map *saved);

/* Scales the gradients down together so that their p-norm is at most `max_norm`, and gives that
 * norm as it was. `p` is positive or INFINITY. */
TN_API tn_tensor *tn_clip_grad_norm(tn_scope *s, const tn_map *parameters, double max_norm,
                                    double p);

/* Clamps each element of the gradients to [-limit, limit]. */
TN_API tn_status tn_clip_grad_value(tn_scope *s, const tn_map *parameters, double limit);

/* The seed and the position of the scope's generator, as i64 [2]. Setting them gives the scope a
 * generator of its own, as tn_manual_seed does. */
TN_API tn_tensor *tn_get_rng_state(tn_scope *s);
TN_API tn_status tn_set_rng_state(tn_scope *s, tn_tensor *state);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* The present learning rate; NaN on failure. */
TN_API double tn_optimizer_lr(tn_scope *s, tn_optimizer *optimizer);

typedef struct tn_scheduler tn_scheduler;

/* A schedule of torch.optim.lr_scheduler, with its defaults, which starts from the optimiser's rate
 * and sets it at once. Its progress joins tn_optimizer_state. Fails if the optimiser has one
 * already, or without an option that is marked * here:
 *   "constant"                        factor, total_iters
 *   "linear"                          start_factor, end_factor, total_iters
 *   "polynomial"                      total_iters, power
 *   "exponential"                     gamma*
 *   "step"                            step_size*, gamma
 *   "multi_step"                      milestones*, gamma
 *   "cosine_annealing"                T_max*, eta_min
 *   "cosine_annealing_warm_restarts"  T_0*, T_mult, eta_min
 *   "one_cycle"                       max_lr*, total_steps*, pct_start, div_factor,
 *                                     final_div_factor; it leaves the momentum alone
 *   "reduce_on_plateau"               mode, factor, patience, threshold, cooldown, min_lr
 * All but the last two take warmup_steps, over which the rate first climbs in a straight line from
 * warmup_factor (0) times the optimiser's. */
TN_API tn_scheduler *tn_scheduler_new(tn_scope *s, const char *kind, tn_optimizer *optimizer,
                                      const tn_attr *options, int count);

/* These set the next rate. "reduce_on_plateau" takes the second, and the others the first. They
 * fail in a recording scope, so call them between captured steps, and "one_cycle" fails past its
 * end. */
TN_API tn_status tn_scheduler_step(tn_scope *s, tn_scheduler *scheduler);
TN_API tn_status tn_scheduler_step_with(tn_scope *s, tn_scheduler *scheduler, double metric);

typedef struct tn_loader tn_loader;

/* A DataLoader over a TensorDataset: batches of the rows of `count` tensors, which it shares. Fails
 * unless they have the same size along dimension 0. */
TN_API tn_loader *tn_loader_new(tn_scope *s, tn_tensor *const *tensors, int count,
                                int64_t batch_size, bool shuffle, bool drop_last);

/* Stores a copy of the next rows of each tensor in `batch`. Gives false, and stores NULL, on
 * failure and at the end of an epoch; the call after that begins another, in an order drawn from
 * the scope's generator. Fails in a recording scope. */
TN_API bool tn_loader_next(tn_scope *s, tn_loader *loader, tn_tensor **batch, int count);

/* The number of batches in an epoch. */
TN_API int64_t tn_loader_length(const tn_loader *loader);

/* The live "loader.order" and "loader.position", for tn_save_map and tn_restore. */
TN_API tn_map *tn_loader_state(tn_scope *s, tn_loader *loader);
#endif

TN_END_DECLS

#endif
