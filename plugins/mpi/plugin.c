/* The transport "mpi", over Open MPI, which is opened only when a program joins the group.
 *
 * Before each collective the ranks compare what they are about to do, and a rank that exits says so
 * in the same way. A disagreement, which in MPI would hang or corrupt, is then an error on all. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>
#include <unistd.h>

#include <tenon/system.h>

#include "plugins/common/host_state.h"
#include "plugins/mpi/launcher.h"

#define LIBRARY "libmpi.so.40"

/* clang-format off */
#define FUNCTIONS(X) \
    X(Initialized) X(Finalized) X(Init_thread) X(Finalize) X(Comm_dup) X(Comm_rank) X(Comm_size) \
    X(Comm_set_errhandler) X(Error_string) X(Allreduce) X(Bcast) X(Allgather)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(MPI_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    FUNCTIONS(DECLARE)
    void *library;
    MPI_Comm ranks; /* our own, so that the program may use MPI too */
    int rank_count;
    pid_t process;
    bool broken;
} mpi;

/* A program that links MPI has its own copies of the library's objects, and those count. */
static void *find(const char *name) {
    void *symbol = tn_library_symbol(NULL, name);
    return symbol ? symbol : tn_library_symbol(mpi.library, name);
}

/* Open MPI's constants, such as MPI_FLOAT, are the addresses of objects in the library. */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)find(#global))

/* MPI counts in ints. */
enum { MOST_AT_ONCE = 1 << 28 };

typedef enum action { LEAVE, REDUCE, BROADCAST, GATHER } action;

static tn_status check(tn_scope *s, int code) {
    if (code == MPI_SUCCESS) return TN_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    mpi.Error_string(code, text, &length);
    mpi.broken = true;
    return tn_fail(s, TN_ERROR_DEVICE, "%s", text);
}

/* Gives the least and the greatest of what the ranks say, through one maximum. */
static int compare(action what, int64_t amount, int64_t detail, int64_t least[3], int64_t most[3]) {
    int64_t words[6] = {what, amount, detail, -(int64_t)what, -amount, -detail};
    int code = mpi.Allreduce(MPI_IN_PLACE, words, 6, MPI_INT64_T, MPI_MAX, mpi.ranks);
    for (int i = 0; i < 3; i++) {
        most[i] = words[i];
        least[i] = -words[3 + i];
    }
    return code;
}

static tn_status agree(tn_scope *s, action what, int64_t amount, int64_t detail) {
    int64_t least[3], most[3];
    if (mpi.process != getpid())
        return tn_fail(s, TN_ERROR_STATE, "a forked child is no rank of the job");
    if (mpi.broken) return tn_fail(s, TN_ERROR_STATE, "the job has already lost a rank");
    if (check(s, compare(what, amount, detail, least, most)) != TN_OK) return tn_scope_status(s);
    mpi.broken = least[0] == LEAVE;
    if (mpi.broken) return tn_fail(s, TN_ERROR_STATE, "another rank has exited");
    if (least[0] != most[0])
        return tn_fail(s, TN_ERROR_STATE, "the ranks are in different collectives");
    if (least[1] != most[1])
        return tn_fail(s, TN_ERROR_SHAPE,
                       "the ranks' tensors differ in size: from %lld to %lld bytes",
                       (long long)least[1], (long long)most[1]);
    if (least[2] != most[2])
        return tn_fail(s, TN_ERROR_ARGUMENT, "the ranks differ in their dtype, reduction or root");
    return TN_OK;
}

/* MPI_Finalize would wait for ranks that go on. Without it, mpirun kills them all as soon as one is
 * gone, so they first get a while to report their error or to save their work. */
static void leave(void) {
    enum { GRACE_SECONDS = 10 };
    int64_t least[3], most[3];
    int finished = 0;
    if (mpi.process != getpid() || mpi.broken || mpi.Finalized(&finished) != MPI_SUCCESS ||
        finished || compare(LEAVE, 0, 0, least, most) != MPI_SUCCESS)
        return;
    if (most[0] == LEAVE)
        mpi.Finalize();
    else
        sleep(GRACE_SECONDS);
}

static void bind_function(tn_scope *s, const char *name, void *function) {
    void *symbol = find(name);
    if (!symbol) tn_fail(s, TN_ERROR_PLUGIN, LIBRARY " has no function %s", name);
    memcpy(function, &symbol, sizeof symbol);
}

static tn_status open_library(tn_scope *s) {
    if (tn_library_symbol(NULL, "MPI_Init") && !tn_library_symbol(NULL, "ompi_mpi_comm_world"))
        return tn_fail(s, TN_ERROR_PLUGIN,
                       "the program has another MPI than Open MPI, and the two cannot share a "
                       "process; link it with Open MPI, or give it a tn_transport of its own");
    const char *problem = NULL;
    if (!mpi.library) mpi.library = tn_library_open(LIBRARY, &problem);
    if (!mpi.library) mpi.library = tn_library_open(MPI_FOLDER "/" LIBRARY, &problem);
    if (!mpi.library)
        return tn_fail(s, TN_ERROR_PLUGIN, "cannot load Open MPI (Debian: libopenmpi3): %s",
                       problem);
#define BIND(name) bind_function(s, "MPI_" #name, &mpi.name);
    FUNCTIONS(BIND)
    return tn_scope_status(s);
}

static tn_status start_mpi(tn_scope *s) {
    int started = 0, finished = 0, level;
    if (open_library(s) != TN_OK) return tn_scope_status(s);
    mpi.Initialized(&started);
    mpi.Finalized(&finished);
    if (finished) return tn_fail(s, TN_ERROR_STATE, "the program has already finalised MPI");
    /* Open MPI ends the process under some launchers that it does not understand. */
    if (!started && !launcher_is_understood() && launcher_refuse_solitude(s) != TN_OK)
        return tn_scope_status(s);
    if ((!started && check(s, mpi.Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level))) ||
        check(s, mpi.Comm_dup(MPI_COMM_WORLD, &mpi.ranks)) ||
        check(s, mpi.Comm_set_errhandler(mpi.ranks, MPI_ERRORS_RETURN)))
        return tn_scope_status(s);
    mpi.process = getpid();
    if (!started && atexit(leave) != 0) return tn_fail(s, TN_ERROR_MEMORY, "out of memory");
    return TN_OK;
}

static tn_status join(tn_scope *s, int *rank, int *rank_count) {
    host_state *saved = host_state_save(s);
    if (!saved) return tn_scope_status(s);
    if (!mpi.process) start_mpi(s);
    host_state_restore(saved);
    if (tn_scope_status(s) != TN_OK || check(s, mpi.Comm_rank(mpi.ranks, rank)) ||
        check(s, mpi.Comm_size(mpi.ranks, rank_count)))
        return tn_scope_status(s);
    mpi.rank_count = *rank_count;
    return *rank_count == 1 ? launcher_refuse_solitude(s) : TN_OK;
}

static int portion(size_t count, size_t done) {
    return (int)(count - done < MOST_AT_ONCE ? count - done : MOST_AT_ONCE);
}

/* MPI's extremes of floats keep or lose a NaN by the order of the ranks. So floats travel as
 * integers in the same order, with every NaN at the end that wins. Doing this twice gives the
 * floats back. */
#define SWAP_ORDER(type, highest, infinity)                                                        \
    for (int64_t i = 0; i < count; i++) {                                                          \
        type bits, nan = reduction == TN_REDUCE_MAX ? (highest) : -1;                              \
        memcpy(&bits, data + (size_t)i * sizeof bits, sizeof bits);                                \
        if (is_outward && (bits & (highest)) > (infinity)) bits = nan;                             \
        if (bits < 0) bits ^= (highest);                                                           \
        memcpy(data + (size_t)i * sizeof bits, &bits, sizeof bits);                                \
    }

static void swap_order(char *data, int64_t count, tn_dtype dtype, tn_reduction reduction,
                       bool is_outward) {
    if (dtype == TN_F32) SWAP_ORDER(int32_t, INT32_MAX, INT32_C(0xff) << 23)
    if (dtype == TN_F64) SWAP_ORDER(int64_t, INT64_MAX, INT64_C(0x7ff) << 52)
}

static tn_status all_reduce(tn_scope *s, void *data, int64_t count, tn_dtype dtype,
                            tn_reduction reduction) {
    size_t size = (size_t)tn_dtype_bits(dtype) / 8;
    bool is_sum = reduction == TN_REDUCE_SUM;
    MPI_Datatype type = dtype == TN_F32             ? (is_sum ? MPI_FLOAT : MPI_INT32_T)
                        : dtype == TN_F64 && is_sum ? MPI_DOUBLE
                                                    : MPI_INT64_T;
    MPI_Op op = is_sum ? MPI_SUM : reduction == TN_REDUCE_MAX ? MPI_MAX : MPI_MIN;
    tn_status status = agree(s, REDUCE, count * (int64_t)size, (int64_t)dtype << 8 | reduction);
    if (!is_sum) swap_order(data, count, dtype, reduction, true);
    for (size_t done = 0; done < (size_t)count && status == TN_OK; done += MOST_AT_ONCE)
        status = check(s, mpi.Allreduce(MPI_IN_PLACE, (char *)data + done * size,
                                        portion((size_t)count, done), type, op, mpi.ranks));
    if (!is_sum) swap_order(data, count, dtype, reduction, false);
    return status;
}

static tn_status spread(tn_scope *s, char *data, size_t bytes, int root) {
    for (size_t done = 0; done < bytes && tn_scope_status(s) == TN_OK; done += MOST_AT_ONCE)
        check(s, mpi.Bcast(data + done, portion(bytes, done), MPI_BYTE, root, mpi.ranks));
    return tn_scope_status(s);
}

static tn_status broadcast(tn_scope *s, void *data, size_t bytes, int root) {
    agree(s, BROADCAST, (int64_t)bytes, root);
    return spread(s, data, bytes, root);
}

static tn_status all_gather(tn_scope *s, const void *own, void *all, size_t bytes) {
    if (agree(s, GATHER, (int64_t)bytes, 0) != TN_OK || !bytes) return tn_scope_status(s);
    if (bytes <= MOST_AT_ONCE)
        return check(
            s, mpi.Allgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, mpi.ranks));
    for (int rank = 0; rank < mpi.rank_count; rank++)
        spread(s, memcpy((char *)all + (size_t)rank * bytes, own, bytes), bytes, rank);
    return tn_scope_status(s);
}

static const tn_transport transport = {sizeof transport, "mpi",     join,
                                       all_reduce,       broadcast, all_gather};

static const tn_plugin plugin = {
    TN_PLUGIN_HEAD,
    .name = "mpi",
    .version = PACKAGE_VERSION,
    .transports = (const tn_transport *const[]){&transport, NULL},
};

const tn_plugin *tn_plugin_entry(void) { return &plugin; }
