#include "contrib/loggp/replay.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>

#include "mca/coll/base/base.h"
#include "mca/coll/han/han.h"
#include "mca/coll/tuned/algorithms.h"

enum { SAMPLED_ROUNDS = 2, SAMPLED_LOOP_MIN = 8, STATE_BYTES_MAX = 1024, NS_PER_BLOCK = 2 };

struct rank {
    struct pml_team team;
    struct coll_schedule *schedule;
    double clock;
    double weight;          /* how many rounds the present one stands for */
    int unmatched;          /* of its transfers since the last wait */
    double last_arrival;    /* or departure, of the others */
    double owed, last_owed; /* the overhead of receiving them, and that of the last one */
    bool waits, is_done;
};

/* A send or a receive that the other end has yet to begin. */
struct transfer {
    struct transfer *next;
    int from, to;
    bool is_send;
    struct opal_buffer buffer;
    double time; /* when it began; of an eager send, when it arrives */
};

struct host {
    double sends_until, receives_until;
};

struct event {
    double time;
    int rank;
};

struct job {
    const struct machine *machine;
    const struct replay *call;
    struct rank *ranks;
    struct host *hosts;
    double *cpus; /* when each is free */
    struct transfer **buckets;
    size_t bucket_mask;
    struct event *heap; /* the ranks that can go on, the earliest first */
    size_t heap_size;
    struct result result;
};

/* The bundles of a gatherv depend on what arrives, so they are really sent. Otherwise nothing is
 * copied, and scratch memory is not touched unless it is short. */
static bool moves_data;

/* The linker turns the library's calls to these. NOLINTBEGIN(bugprone-reserved-*,cert-dcl*) */
void *__real_aligned_alloc(size_t alignment, size_t size);
void *__wrap_aligned_alloc(size_t alignment, size_t size);
coll_planner __wrap_coll_plan_on_level;

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    return __real_aligned_alloc(alignment,
                                moves_data || size <= STATE_BYTES_MAX ? size : alignment);
}

void __wrap_coll_plan_on_level(struct coll_plan *plan, const struct coll_args *args)
{
    tuned_plan(plan, args);
    coll_plan_wait(plan);
}
/* NOLINTEND(bugprone-reserved-*,cert-dcl*) */

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        errx(1, "out of memory");
    return memory;
}

/* Events */

static void push(struct job *job, struct event event)
{
    size_t at = job->heap_size++;
    for (; at > 0 && job->heap[(at - 1) / 2].time > event.time; at = (at - 1) / 2)
        job->heap[at] = job->heap[(at - 1) / 2];
    job->heap[at] = event;
}

static struct event pop(struct job *job)
{
    struct event *heap = job->heap;
    const struct event first = heap[0], last = heap[--job->heap_size];
    size_t at = 0;
    for (size_t child = 1; child < job->heap_size; at = child, child = 2 * at + 1) {
        child += child + 1 < job->heap_size && heap[child + 1].time < heap[child].time;
        if (heap[child].time >= last.time)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

/* All but the last message can be taken in while that is on its way. */
static void wake_if_ready(struct job *job, int number)
{
    struct rank *rank = &job->ranks[number];
    if (!rank->waits || rank->unmatched > 0)
        return;
    rank->waits = false;
    push(job, (struct event){fmax(rank->clock, rank->last_arrival - rank->owed + rank->last_owed),
                             number});
}

/* Messages */

static struct host *host_of(const struct job *job, int rank)
{
    return &job->hosts[rank / job->machine->ranks_per_host];
}

static const struct link *link_of(const struct job *job, const struct transfer *transfer)
{
    return host_of(job, transfer->from) == host_of(job, transfer->to) ? &job->machine->host
                                                                      : &job->machine->network;
}

static double overhead_of(const struct job *job, const struct transfer *send)
{
    const struct link *link = link_of(job, send);
    return job->ranks[send->from].weight *
           (link->overhead + link->overhead_per_byte * (double)send->buffer.bytes);
}

static bool is_eager(const struct job *job, const struct transfer *send)
{
    return (double)send->buffer.bytes <= link_of(job, send)->eager_limit;
}

/* Gives when the last byte arrives. */
static double transmit(struct job *job, const struct transfer *send, double start)
{
    const struct link *link = link_of(job, send);
    const double weight = job->ranks[send->from].weight, bytes = (double)send->buffer.bytes;
    const double on_wire = weight * link->gap_per_byte * bytes,
                 busy = fmax(weight * link->gap, on_wire);
    struct host *from = host_of(job, send->from), *to = host_of(job, send->to);
    if (from == to)
        return start + weight * link->latency + on_wire;
    job->result.messages += weight;
    job->result.bytes += weight * bytes;
    start = fmax(start, from->sends_until);
    from->sends_until = start + busy;
    /* The adapters' times are those of the sending end. */
    start = fmax(start, to->receives_until);
    to->receives_until = start + busy;
    return start + weight * link->latency + on_wire;
}

static void end_transfer(struct job *job, int number, double time, double overhead)
{
    struct rank *rank = &job->ranks[number];
    if (time >= rank->last_arrival) {
        rank->last_arrival = time;
        rank->last_owed = overhead;
    }
    rank->owed += overhead;
    rank->unmatched--;
    wake_if_ready(job, number);
}

static void match(struct job *job, const struct transfer *send, const struct transfer *receive)
{
    const struct link *link = link_of(job, send);
    const double weight = job->ranks[receive->to].weight;
    double arrival = send->time;
    if (send->buffer.bytes > receive->buffer.bytes)
        errx(1, "rank %d sends rank %d more than it receives", send->from, send->to);
    if (moves_data)
        opal_buffer_copy(&receive->buffer, &send->buffer);
    if (!is_eager(job, send)) {
        const double one_way = weight * (link->latency + 2 * link->overhead);
        arrival = transmit(job, send, fmax(send->time + one_way, receive->time) + one_way);
        end_transfer(job, send->from, arrival - weight * link->latency, 0);
    }
    end_transfer(job, receive->to, arrival,
                 weight * (link->overhead + link->overhead_per_byte * (double)send->buffer.bytes));
}

static void begin_transfer(struct job *job, int number, const struct coll_step *step)
{
    struct rank *rank = &job->ranks[number];
    const bool is_send = step->kind == STEP_SEND;
    struct transfer transfer = {NULL,
                                is_send ? number : step->transfer.peer,
                                is_send ? step->transfer.peer : number,
                                is_send,
                                step->transfer.buffer,
                                rank->clock};
    if (is_send)
        transfer.time = rank->clock += overhead_of(job, &transfer);
    if (is_send && is_eager(job, &transfer))
        transfer.time = transmit(job, &transfer, rank->clock);
    else
        rank->unmatched++;
    struct transfer **place =
        &job->buckets[((size_t)transfer.from * 40503 + (size_t)transfer.to) & job->bucket_mask];
    while (*place && ((*place)->from != transfer.from || (*place)->to != transfer.to ||
                      (*place)->is_send == is_send))
        place = &(*place)->next;
    struct transfer *other = *place;
    if (!other) {
        *(*place = allocate(0, sizeof transfer)) = transfer;
        return;
    }
    *place = other->next;
    match(job, is_send ? &transfer : other, is_send ? other : &transfer);
    free(other);
}

/* Schedules */

/* A root's loop, or a pipeline's, is not the same for all ranks. */
static bool is_sampled(const struct job *job, const struct coll_loop *loop)
{
    if (job->call->is_exact || loop->rounds < SAMPLED_LOOP_MIN)
        return false;
    const enum coll_kind kind = loop->args->kind;
    return kind == COLL_ALLGATHER || kind == COLL_ALLTOALL || kind >= COLL_ALLREDUCE ||
           (kind == COLL_BCAST && loop->rounds == (size_t)loop->size - 1);
}

static void end_round(const struct job *job, struct rank *rank)
{
    struct coll_loop *loop = rank->schedule->loop;
    if (is_sampled(job, loop)) {
        size_t next = 0;
        for (size_t sample = 0; next < loop->round || next == 0; sample++)
            next = (2 * sample + 1) * loop->rounds / (2 * (size_t)SAMPLED_ROUNDS);
        loop->round = opal_min(next, loop->rounds);
    }
    coll_base_end_round(rank->schedule);
    if (rank->schedule->plan.status != WEFT_OK)
        errx(1, "out of memory");
    rank->weight = 1;
    for (loop = rank->schedule->loop; loop; loop = loop->outer)
        rank->weight *= is_sampled(job, loop) ? (double)loop->rounds / SAMPLED_ROUNDS : 1;
}

static double time_of(const struct machine *machine, const struct coll_schedule *schedule,
                      const struct coll_step *step)
{
    if (step->kind == STEP_COPY)
        return machine->copy_per_byte * (double)step->copy.from.bytes;
    if (step->kind == STEP_COMBINE)
        return machine->combine_per_byte * (double)(step->combine.count * schedule->type->size);
    if (step->kind != STEP_CALL || step->call.function != coll_base_move_blocks)
        errx(1, "a schedule has a step that the model does not know");
    const struct coll_blocks *blocks =
        &((const struct coll_block_move *)step->call.argument)->blocks;
    return blocks->count *
           (NS_PER_BLOCK + machine->copy_per_byte * (double)blocks->data.first.bytes);
}

/* Up to the next wait. */
static void run_rank(struct job *job, int number)
{
    struct rank *rank = &job->ranks[number];
    struct coll_schedule *schedule = rank->schedule;
    while (schedule->next == schedule->written.steps && schedule->loop)
        end_round(job, rank);
    if (schedule->next == schedule->written.steps) {
        rank->is_done = true;
        job->result.time = fmax(job->result.time, rank->clock);
        return;
    }
    while (schedule->next < schedule->written.steps) {
        const struct coll_step *step = &schedule->steps[schedule->next++];
        if (step->kind == STEP_LOOP)
            coll_base_enter_loop(schedule, step->loop);
        if (step->kind == STEP_LOOP || step->kind == STEP_WAIT)
            break;
        if (step->kind == STEP_SEND || step->kind == STEP_RECV)
            begin_transfer(job, number, step);
        else
            rank->clock += rank->weight * time_of(job->machine, schedule, step);
    }
    rank->waits = true;
    wake_if_ready(job, number);
}

static void run_job(struct job *job)
{
    while (job->heap_size > 0) {
        const struct event event = pop(job);
        struct rank *rank = &job->ranks[event.rank];
        double *cpu = job->cpus;
        if (event.time > job->call->limit) {
            job->result.time = INFINITY;
            return;
        }
        for (int i = 1; i < job->machine->cpus; i++)
            cpu = job->cpus[i] < *cpu ? &job->cpus[i] : cpu;
        rank->clock = fmax(event.time, *cpu) + rank->owed;
        rank->owed = rank->last_owed = rank->last_arrival = 0;
        run_rank(job, event.rank);
        *cpu = job->machine->cpus > 0 ? rank->clock : 0;
    }
    for (int number = 0; number < job->call->ranks; number++)
        if (!job->ranks[number].is_done)
            errx(1, "rank %d waits for ever", number);
}

/* Only `moves_data` uses the buffers, which all ranks share. */
static struct coll_args args_of(const struct replay *call, char *memory)
{
    struct coll_args args = {.kind = call->kind};
    if (call->kind < COLL_REDUCE) {
        args.send = coll_row(memory, call->bytes);
        args.recv =
            coll_row(opal_displace(memory, (ptrdiff_t)call->bytes * call->ranks), call->bytes);
        return args;
    }
    const size_t shares = call->kind == COLL_REDUCE_SCATTER_BLOCK ? (size_t)call->ranks : 1;
    args.reduction = (struct coll_reduction){memory,
                                             opal_displace(memory, (ptrdiff_t)call->bytes),
                                             call->bytes / sizeof(float) / shares,
                                             NULL,
                                             opal_datatype_of(OPAL_FLOAT),
                                             opal_op_of(OPAL_SUM)};
    return args;
}

static void free_job(struct job *job)
{
    for (int number = 0; number < job->call->ranks; number++)
        coll_free(job->ranks[number].schedule);
    coll_base_free_spares();
    for (size_t i = 0; i <= job->bucket_mask; i++)
        for (struct transfer *transfer; (transfer = job->buckets[i]); free(transfer))
            job->buckets[i] = transfer->next;
    free(job->ranks);
    free(job->hosts);
    free(job->cpus);
    free(job->buckets);
    free(job->heap);
}

struct result replay(const struct machine *machine, const struct replay *call)
{
    const size_t ranks = (size_t)call->ranks, buckets = (size_t)16 << (64 - __builtin_clzll(ranks));
    struct job job = {machine,
                      call,
                      allocate(ranks, sizeof *job.ranks),
                      allocate(ranks, sizeof *job.hosts),
                      allocate((size_t)machine->cpus, sizeof *job.cpus),
                      allocate(buckets, sizeof(void *)),
                      buckets - 1,
                      .heap = allocate(ranks, sizeof *job.heap)};
    const struct pml_layout layout = {.form = PML_LAYOUT_BLOCKS,
                                      .size = call->ranks,
                                      .host_count = call->ranks / machine->ranks_per_host,
                                      .block = machine->ranks_per_host,
                                      .is_even = true,
                                      .is_in_order = true};
    struct han han = {.layout = &layout};
    struct coll_base_team base = {.references = 1};
    moves_data = call->kind == COLL_GATHERV || call->kind == COLL_SCATTERV;
    char *memory = allocate(moves_data ? 2 * ranks : 0, moves_data ? call->bytes : 1);
    const struct coll_args args = args_of(call, memory);
    for (int number = 0; number < call->ranks; number++) {
        struct rank *rank = &job.ranks[number];
        *rank = (struct rank){.team = {.rank = number, .size = call->ranks, .coll = &base.head},
                              .weight = 1};
        struct coll_plan *plan = coll_base_begin(&rank->team, &args, COLL_BLOCKING);
        if (plan && (call->planner || !han_plan(&han.scheduler, plan, &args)))
            (call->planner ? call->planner : tuned_plan)(plan, &args);
        if (!plan || plan->status != WEFT_OK)
            errx(1, "out of memory");
        rank->schedule = coll_schedule_of(plan);
        push(&job, (struct event){0, number});
    }
    run_job(&job);
    free_job(&job);
    free(memory);
    return job.result;
}
