/* Collectives and windows, on numbers that any rank can work out. */
#include <stdlib.h>
#include <string.h>

#include "test/stress/traffic.h"

enum kind {
    BARRIER,
    BCAST,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    KINDS
};

/* Every rank has an input and an output of one slot for each rank. A slot has `count` numbers, of
 * which the calls with counts of their own use the first few. */
struct call {
    struct round *round;
    enum kind kind;
    uint64_t key;
    int count, root;
    MPI_Op op;
    bool is_in_place;
    uint64_t *input, *output;
    int sent[RANKS_MAX], received[RANKS_MAX], offsets[RANKS_MAX];
    MPI_Request *request; /* NULL for the blocking form */
};

static MPI_Op composition;

/* Each number stands for x * high half + low half. Composing those is not commutative. */
static uint64_t compose(uint64_t first, uint64_t second)
{
    const uint32_t factor = second >> 32 | 1;
    return (uint64_t)((uint32_t)(first >> 32 | 1) * factor) << 32 |
           (uint32_t)((uint32_t)first * factor + (uint32_t)second);
}

static void compose_all(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((uint64_t *)inout)[i] = compose(((uint64_t *)in)[i], ((uint64_t *)inout)[i]);
}

void collectives_prepare(void)
{
    MPI_Op_create(compose_all, false, &composition);
}

void collectives_finish(void)
{
    MPI_Op_free(&composition);
}

static uint64_t number(uint64_t key, int rank, size_t index)
{
    return scramble(key + ((uint64_t)rank << 40) + index);
}

static int count_between(const struct call *call, int from, int to)
{
    return (int)(number(~call->key, from, (size_t)to) % (uint64_t)(call->count + 1));
}

static uint64_t reduction(const struct call *call, int ranks, size_t index)
{
    uint64_t result = number(call->key, 0, index);
    for (int rank = 1; rank < ranks; rank++) {
        const uint64_t next = number(call->key, rank, index);
        result = call->op == MPI_SUM    ? result + next
                 : call->op == MPI_BXOR ? result ^ next
                                        : compose(result, next);
    }
    return result;
}

/* False if the call must leave that number of the output alone. */
static bool expected(const struct call *call, int slot, int i, uint64_t *value)
{
    const int rank = call->round->rank, size = call->round->size;
    const size_t own = (size_t)rank * (size_t)call->count + (size_t)i;
    switch (call->kind) {
    case GATHER:
    case ALLGATHER:
    case ALLGATHERV:
        *value = number(call->key, slot, (size_t)i);
        return call->kind == GATHER ? rank == call->root
                                    : call->kind == ALLGATHER || i < call->received[slot];
    case ALLTOALL:
    case ALLTOALLV:
        *value = number(call->key, slot, own);
        return call->kind == ALLTOALL || i < call->received[slot];
    default:
        break;
    }
    if (slot > 0 || call->kind == BARRIER)
        return false;
    if (call->kind == BCAST || call->kind == SCATTER)
        *value = number(call->key, call->root, call->kind == BCAST ? (size_t)i : own);
    else
        *value = reduction(call,
                           call->kind == SCAN     ? rank + 1
                           : call->kind == EXSCAN ? rank
                                                  : size,
                           call->kind == REDUCE_SCATTER ? own : (size_t)i);
    return call->kind != REDUCE || rank == call->root;
}

#define START(blocking, nonblocking, ...) \
    (call->request ? nonblocking(__VA_ARGS__, call->request) : blocking(__VA_ARGS__))

static int start(const struct call *call)
{
    MPI_Comm comm = call->round->comm;
    MPI_Datatype type = MPI_UINT64_T;
    const void *in = call->is_in_place ? MPI_IN_PLACE : call->input;
    void *out = call->output;
    const int count = call->count, root = call->root;
    switch (call->kind) {
    case BCAST:
        return START(MPI_Bcast, MPI_Ibcast, out, count, type, root, comm);
    case GATHER:
        return START(MPI_Gather, MPI_Igather, in, count, type, out, count, type, root, comm);
    case SCATTER:
        return START(MPI_Scatter, MPI_Iscatter, in, count, type, out, count, type, root, comm);
    case ALLGATHER:
        return START(MPI_Allgather, MPI_Iallgather, in, count, type, out, count, type, comm);
    case ALLGATHERV:
        return START(MPI_Allgatherv, MPI_Iallgatherv, in, call->received[call->round->rank], type,
                     out, call->received, call->offsets, type, comm);
    case ALLTOALL:
        return START(MPI_Alltoall, MPI_Ialltoall, in, count, type, out, count, type, comm);
    case ALLTOALLV:
        return START(MPI_Alltoallv, MPI_Ialltoallv, in, call->sent, call->offsets, type, out,
                     call->received, call->offsets, type, comm);
    case REDUCE:
        return START(MPI_Reduce, MPI_Ireduce, in, out, count, type, call->op, root, comm);
    case ALLREDUCE:
        return START(MPI_Allreduce, MPI_Iallreduce, in, out, count, type, call->op, comm);
    case REDUCE_SCATTER:
        return START(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, in, out, count, type,
                     call->op, comm);
    case SCAN:
        return START(MPI_Scan, MPI_Iscan, in, out, count, type, call->op, comm);
    case EXSCAN:
        return START(MPI_Exscan, MPI_Iexscan, in, out, count, type, call->op, comm);
    default:
        return START(MPI_Barrier, MPI_Ibarrier, comm);
    }
}

static void prepare(struct call *call, bool prefers_in_place)
{
    const int rank = call->round->rank, size = call->round->size;
    const size_t total = (size_t)size * (size_t)call->count;
    call->input = allocate(total * sizeof *call->input);
    call->output = allocate(total * sizeof *call->output);
    for (size_t i = 0; i < total; i++)
        call->input[i] = number(call->key, rank, i);
    for (int other = 0; other < size; other++) {
        call->sent[other] = count_between(call, rank, other);
        call->received[other] = count_between(call, other, call->kind == ALLGATHERV ? 0 : rank);
        call->offsets[other] = other * call->count;
    }
    call->is_in_place = prefers_in_place &&
                        (call->kind == ALLREDUCE || call->kind == SCAN || call->kind == ALLTOALL ||
                         (call->kind == REDUCE && rank == call->root));
    if (call->is_in_place || (call->kind == BCAST && rank == call->root))
        memcpy(call->output, call->input,
               (call->kind == ALLTOALL ? total : (size_t)call->count) * sizeof *call->input);
}

static void check(const struct call *call)
{
    uint64_t untouched;
    memset(&untouched, UNTOUCHED, sizeof untouched);
    /* MPI leaves the first rank's result of an exclusive scan undefined. */
    for (int slot = call->kind == EXSCAN && call->round->rank == 0; slot < call->round->size;
         slot++) {
        for (int i = 0; i < call->count; i++) {
            const size_t at = (size_t)slot * (size_t)call->count + (size_t)i;
            uint64_t value;
            const bool is_written = expected(call, slot, i, &value);
            if (call->output[at] != (is_written ? value : untouched) ||
                call->input[at] != number(call->key, call->round->rank, at))
                give_up("collective %d of %d numbers on %d ranks is wrong at %d of slot %d",
                        call->kind, call->count, call->round->size, i, slot);
            *call->round->checked_bytes += is_written * sizeof value;
        }
    }
}

void play_collective(struct round *round, void (*meanwhile)(struct round *round))
{
    struct dice *plan = &round->plan;
    const MPI_Op ops[] = {MPI_SUM, MPI_BXOR, composition};
    MPI_Request request = MPI_REQUEST_NULL;
    struct call call = {.round = round};
    call.kind = below(plan, KINDS);
    call.key = roll(plan);
    call.count = (int)any_length(plan, round->longest / sizeof(uint64_t) / 2);
    call.root = below(plan, (size_t)round->size);
    call.op = ops[below(plan, 3)];
    call.request = meanwhile || below(plan, 4) == 0 ? &request : NULL;
    prepare(&call, below(plan, 3) == 0);
    start(&call);
    if (meanwhile)
        meanwhile(round);
    maybe_stay_away(round);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check(&call);
    free(call.input);
    free(call.output);
}

/* A window has a slot for each rank's put, and one that all add to. */
struct window {
    struct round *round;
    MPI_Win handle;
    uint64_t key;
    int count;
    enum { FENCE, LOCK_ALL, LOCK } style;
};

static void access_all(const struct window *window, uint64_t *local, bool writes)
{
    const int rank = window->round->rank, size = window->round->size, count = window->count;
    MPI_Datatype type = MPI_UINT64_T;
    MPI_Win handle = window->handle;
    if (window->style == FENCE)
        MPI_Win_fence(0, handle);
    else if (window->style == LOCK_ALL)
        MPI_Win_lock_all(0, handle);
    for (int step = 0; step < size; step++) {
        const int target = (rank + step) % size;
        uint64_t *slot = local + (size_t)target * (size_t)count;
        if (window->style == LOCK)
            MPI_Win_lock(step % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, handle);
        if (writes) {
            MPI_Put(slot, count, type, target, (MPI_Aint)rank * count, count, type, handle);
            MPI_Accumulate(slot, count, type, target, (MPI_Aint)size * count, count, type, MPI_SUM,
                           handle);
        } else {
            const int read = (rank + target) % (size + 1);
            MPI_Get(slot, count, type, target, (MPI_Aint)read * count, count, type, handle);
        }
        maybe_stay_away(window->round);
        if (window->style == LOCK)
            MPI_Win_unlock(target, handle);
    }
    if (window->style == FENCE)
        MPI_Win_fence(0, handle);
    else if (window->style == LOCK_ALL)
        MPI_Win_unlock_all(handle);
}

static void check_slot(const struct window *window, const uint64_t *found, int target, int slot)
{
    const int size = window->round->size;
    for (int i = 0; i < window->count; i++) {
        uint64_t value = 0;
        for (int origin = 0; origin < size; origin++)
            if (slot == origin || slot == size)
                value +=
                    number(window->key, origin, (size_t)target * (size_t)window->count + (size_t)i);
        if (found[i] != value)
            give_up("slot %d of rank %d's window is wrong at %d of %d, in style %d", slot, target,
                    i, window->count, window->style);
    }
    *window->round->checked_bytes += (size_t)window->count * sizeof *found;
}

void play_window(struct round *round)
{
    struct window window = {.round = round};
    window.key = roll(&round->plan);
    window.count = (int)any_length(&round->plan, round->longest / sizeof(uint64_t) / 4);
    window.style = below(&round->plan, 3);
    const bool is_allocated = below(&round->plan, 2);
    const size_t count = (size_t)window.count, size = (size_t)round->size;
    const size_t bytes = (size + 1) * count * sizeof(uint64_t);
    uint64_t *base = is_allocated ? NULL : allocate(bytes);
    if (is_allocated)
        MPI_Win_allocate((MPI_Aint)bytes, sizeof *base, MPI_INFO_NULL, round->comm, &base,
                         &window.handle);
    else
        MPI_Win_create(base, (MPI_Aint)bytes, sizeof *base, MPI_INFO_NULL, round->comm,
                       &window.handle);
    if (bytes > 0)
        memset(base, 0, bytes);
    uint64_t *local = allocate(bytes);
    for (size_t i = 0; i < size * count; i++)
        local[i] = number(window.key, round->rank, i);

    MPI_Barrier(round->comm);
    access_all(&window, local, true);
    memset(local, 0, bytes);
    MPI_Barrier(round->comm);
    access_all(&window, local, false);
    for (int target = 0; count > 0 && target < round->size; target++)
        check_slot(&window, local + (size_t)target * count, target,
                   (round->rank + target) % (round->size + 1));
    for (int slot = 0; count > 0 && slot <= round->size; slot++)
        check_slot(&window, base + (size_t)slot * count, round->rank, slot);
    MPI_Win_free(&window.handle);
    free(local);
    if (!is_allocated)
        free(base);
}
