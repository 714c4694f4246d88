/* Running a kernel. A block's threads are fibres that take turns: one warp at a time up to the next
 * barrier, and its lanes one at a time up to the next warp instruction. Blocks run from the last to
 * the first, and their threads forwards and backwards by turns, so that a missing barrier gives
 * wrong results. Shared memory starts as NaNs in each block. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/cuda/emulator/emulator.h"

/* The odd size keeps the stacks' tops from sharing a line of the cache. */
enum { MOST_THREADS = 1024, STACK_BYTES = (64 << 10) + 320, KERNEL_END = -1 };

#ifdef __x86_64__
/* swapcontext makes a system call each time, which would take most of a test's time. */
typedef void **fibre;
enum { SAVED_REGISTERS = 6 };
__attribute__((visibility("hidden"))) void switch_fibre(fibre *from, fibre *to);
__asm__(".pushsection .text\n.globl switch_fibre\n.hidden switch_fibre\n"
        "switch_fibre:\n"
        "push %rbp\npush %rbx\npush %r12\npush %r13\npush %r14\npush %r15\n"
        "mov %rsp, (%rdi)\nmov (%rsi), %rsp\n"
        "pop %r15\npop %r14\npop %r13\npop %r12\npop %rbx\npop %rbp\n"
        "ret\n.popsection");

static void start_fibre(fibre *f, char *stack, void (*body)(void)) {
    void **return_address = (void **)(stack + STACK_BYTES) - 2;
    memcpy(return_address, &body, sizeof body);
    *f = return_address - SAVED_REGISTERS;
}
#else
typedef ucontext_t fibre;
static void switch_fibre(fibre *from, fibre *to) { swapcontext(from, to); }

static void start_fibre(fibre *f, char *stack, void (*body)(void)) {
    getcontext(f);
    f->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(f, body, 0);
}
#endif

/* A thread's cp.async that it has not waited for yet, oldest first. */
enum { MOST_COPIES = 64, COPY_BYTES = 16 };
typedef struct copy_queue {
    unsigned count, groups_committed;
    struct copy {
        void *to;
        unsigned bytes, group;
        char data[COPY_BYTES];
    } copies[MOST_COPIES];
} copy_queue;

/* One kernel runs at a time, under the emulator's lock. */
static struct {
    const emulated_module *module;
    const emulated_kernel *kernel;
    void **parameters;
    unsigned count, arrived, running; /* threads of a block */
    int site;                         /* the barrier that the first of them reached */
    unsigned first;                   /* the thread that is lane 0 of the running warp */
    uint32_t ready, meeting, live;    /* of its lanes: those that may run, wait, have not ended */
    emulated_lane *lanes[WARP_SIZE];  /* of those that wait */
    bool backwards;
    unsigned dynamic_bytes;
    uint64_t blocks_left;
    CUresult fault;
    const char *broken;
    fibre host, abandoned, threads[MOST_THREADS];
    emulated_dim3 places[MOST_THREADS];
    copy_queue queues[MOST_THREADS];
} run;

static _Thread_local bool in_kernel;

static emulated_dim3 place_of(uint64_t index, emulated_dim3 size) {
    return (emulated_dim3){(unsigned)(index % size.x), (unsigned)(index / size.x % size.y),
                           (unsigned)(index / size.x / size.y)};
}

static void stop(CUresult fault, const char *broken) {
    run.fault = fault;
    run.broken = broken;
    switch_fibre(&run.abandoned, &run.host);
}

/* So many bytes after a launch's dynamic shared memory show whether a block wrote there. */
enum { GUARD_BYTES = 256 };

static void end_block(void) {
    for (unsigned i = 0; run.dynamic_bytes && i < GUARD_BYTES; i++)
        if ((uint8_t)run.module->dynamic[run.dynamic_bytes + i] != 0xff)
            stop(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel goes outside its shared memory");
    if (!run.blocks_left) stop(CUDA_SUCCESS, NULL);
}

static void start_block(void) {
    const emulated_module *m = run.module;
    memset(m->dynamic, 0xff, run.dynamic_bytes + GUARD_BYTES);
    m->state->block = place_of(--run.blocks_left, m->state->blocks);
    run.backwards = !run.backwards;
    if (m->shared) memset(m->shared, 0xff, (size_t)(m->shared_end - m->shared));
}

static void start_next_warp(void) {
    unsigned next = run.backwards ? run.count - 1 - run.arrived : run.arrived;
    run.first = next - next % WARP_SIZE;
    unsigned lanes = run.count - run.first;
    run.ready = run.live = lanes < WARP_SIZE ? (1U << lanes) - 1 : UINT32_MAX;
}

/* Runs the instruction that `lane` waits at, if all the live lanes of its mask wait there too. */
static void try_meeting(const emulated_lane *lane) {
    uint32_t members = lane->mask & run.live;
    emulated_lane *lanes[WARP_SIZE] = {NULL};
    if (members & ~run.meeting) return;
    for (int i = 0; i < WARP_SIZE; i++) {
        if (!(members >> i & 1)) continue;
        lanes[i] = run.lanes[i];
        if (lanes[i]->instruction != lane->instruction || lanes[i]->mask != lane->mask) return;
    }
    if (lane->instruction >= EMULATED_LDMATRIX && members != UINT32_MAX)
        stop(CUDA_ERROR_LAUNCH_FAILED, "ldmatrix and mma need all 32 lanes of a warp");
    run_warp_instruction(lane->instruction, lanes);
    run.meeting &= ~members;
    run.ready |= members;
}

static void hold_meetings(void) {
    for (int i = 0; i < WARP_SIZE && run.meeting; i++)
        if (run.meeting >> i & 1) try_meeting(run.lanes[i]);
    if (!run.ready)
        stop(CUDA_ERROR_LAUNCH_FAILED, "a warp's lanes do not all reach the same instruction");
}

static void pass_on(fibre *from) {
    if (!run.ready && run.meeting) hold_meetings();
    if (!run.ready) start_next_warp();
    int lane = run.backwards ? WARP_SIZE - 1 - __builtin_clz(run.ready) : __builtin_ctz(run.ready);
    run.ready &= ~(1U << lane);
    run.running = run.first + (unsigned)lane;
    run.module->state->thread = run.places[run.running];
    if (from != &run.threads[run.running]) switch_fibre(from, &run.threads[run.running]);
}

static void arrive(int site) {
    if (run.arrived == 0) run.site = site;
    if (site != run.site)
        stop(CUDA_ERROR_LAUNCH_FAILED, "a block's threads do not all reach the same barrier");
    if (site == KERNEL_END) run.live &= ~(1U << run.running % WARP_SIZE);
    if (++run.arrived == run.count) {
        run.arrived = 0;
        if (site == KERNEL_END) end_block();
        if (site == KERNEL_END) start_block();
    }
    pass_on(&run.threads[run.running]);
}

static void meet(emulated_lane *lane) {
    unsigned own = run.running % WARP_SIZE;
    if (!(lane->mask >> own & 1))
        stop(CUDA_ERROR_LAUNCH_FAILED, "a lane is not in the mask of its warp instruction");
    run.lanes[own] = lane;
    run.meeting |= 1U << own;
    pass_on(&run.threads[run.running]);
}

/* A shared address is the low half of the host's. */
static void *shared_at(unsigned address, unsigned bytes) {
    const emulated_module *m = run.module;
    size_t fixed = address - (unsigned)(uintptr_t)m->shared;
    size_t dynamic = address - (unsigned)(uintptr_t)m->dynamic;
    if (address % bytes)
        stop(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel uses a misaligned shared address");
    if (fixed + bytes <= (size_t)(m->shared_end - m->shared)) return m->shared + fixed;
    if (dynamic + bytes > run.dynamic_bytes)
        stop(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel goes outside its shared memory");
    return m->dynamic + dynamic;
}

/* The data may land at any time up to the wait, so until then the destination holds NaNs. */
static void copy_async(unsigned to, const void *from, unsigned bytes, unsigned bytes_read) {
    copy_queue *q = &run.queues[run.running];
    if ((uintptr_t)from % bytes)
        stop(CUDA_ERROR_MISALIGNED_ADDRESS, "cp.async reads a misaligned address");
    if (bytes_read > bytes) stop(CUDA_ERROR_LAUNCH_FAILED, "cp.async reads more than it copies");
    if (q->count == MOST_COPIES)
        stop(CUDA_ERROR_LAUNCH_FAILED, "a thread has more cp.async in flight than are emulated");
    struct copy *c = &q->copies[q->count++];
    *c = (struct copy){shared_at(to, bytes), bytes, q->groups_committed, {0}};
    (void)*(const volatile char *)from; /* the address must be valid even if nothing is read */
    memcpy(c->data, from, bytes_read);
    memset(c->to, 0xff, bytes);
}

static void commit_copies(void) { run.queues[run.running].groups_committed++; }

static void await_copies(unsigned groups_left) {
    copy_queue *q = &run.queues[run.running];
    unsigned done = 0;
    for (; done < q->count && q->groups_committed - q->copies[done].group > groups_left; done++)
        memcpy(q->copies[done].to, q->copies[done].data, q->copies[done].bytes);
    q->count -= done;
    memmove(q->copies, q->copies + done, q->count * sizeof *q->copies);
}

static void thread_body(void) {
    for (;;) {
        run.kernel->run(run.parameters);
        if (run.queues[run.running].count)
            stop(CUDA_ERROR_LAUNCH_FAILED, "a thread ends without waiting for its cp.async");
        arrive(KERNEL_END);
    }
}

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
static struct sigaction earlier_actions[NSIG];

/* Kernels are compiled to trap on a misaligned access. A fault of the host's own happens again,
 * for the handler that was there before. */
static void on_signal(int number) {
    if (!in_kernel)
        sigaction(number, &earlier_actions[number], NULL);
    else if (number == SIGILL || number == SIGTRAP)
        stop(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel uses a misaligned address");
    else if (number == SIGFPE)
        stop(CUDA_ERROR_LAUNCH_FAILED, "a kernel's integer division is undefined");
    else
        stop(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel goes outside its memory");
}

static char *set_up(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_NODEFER};
    for (size_t i = 0; i < sizeof fatal_signals / sizeof *fatal_signals; i++)
        sigaction(fatal_signals[i], &action, &earlier_actions[fatal_signals[i]]);
    char *stacks = mmap(NULL, (size_t)MOST_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) abort();
    return stacks;
}

/* The last kernel's threads never returned, so under AddressSanitizer their frames are still
 * marked. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *start, size_t bytes);

CUresult run_grid(const emulated_module *module, const emulated_kernel *kernel, grid shape,
                  void **parameters) {
    static char *stacks;
    if (!stacks) stacks = set_up();
    *module->state = (emulated_state){.threads = shape.threads,
                                      .blocks = shape.blocks,
                                      .barrier = arrive,
                                      .meet = meet,
                                      .shared_at = shared_at,
                                      .copy_async = copy_async,
                                      .commit_copies = commit_copies,
                                      .await_copies = await_copies};
    run.module = module;
    run.kernel = kernel;
    run.parameters = parameters;
    run.count = shape.threads.x * shape.threads.y * shape.threads.z;
    run.arrived = run.ready = run.meeting = 0;
    run.backwards = false;
    run.dynamic_bytes = shape.dynamic_bytes;
    run.blocks_left = (uint64_t)shape.blocks.x * shape.blocks.y * shape.blocks.z;
    for (unsigned i = 0; i < run.count; i++) {
        run.places[i] = place_of(i, shape.threads);
        run.queues[i].count = 0;
        if (__asan_unpoison_memory_region)
            __asan_unpoison_memory_region(stacks + (size_t)i * STACK_BYTES, STACK_BYTES);
        start_fibre(&run.threads[i], stacks + (size_t)i * STACK_BYTES, thread_body);
    }
    start_block();
    in_kernel = true;
    pass_on(&run.host);
    in_kernel = false;
    return run.fault ? break_rule(run.fault, "%s", run.broken) : CUDA_SUCCESS;
}
