/* Writes schedules, and keeps the memory of finished ones for the next. */
#include <stdlib.h>

#include "mca/coll/base/base.h"

enum {
    SPARES_MAX = 2,
    SPARE_SCRATCH_MAX = 16 << 20, /* fresh pages cost more than the copy into them */
    SPARE_STEPS_MAX = 4096,
    SMALL_SCRATCH_MAX = 384,
    UNROLLED_ROUNDS_MAX = 4,
    TAGS_PER_USE = 1 << 29
};

struct coll_scratch {
    struct coll_scratch *next;
    size_t size;
    _Alignas(OPAL_CACHE_LINE) char bytes[];
};

static struct coll_schedule *spares[SPARES_MAX];
static size_t spare_count;

/* A persistent schedule can outlast any number of others, so the two kinds never share a tag. */
static int next_tag(struct pml_team *team, enum coll_use use)
{
    if (use == COLL_BLOCKING)
        return COLL_BLOCKING_TAG;
    const int number = (int)(coll_base_of(team)->sequence++ % TAGS_PER_USE);
    return (use == COLL_PERSISTENT ? 2 : 1) * TAGS_PER_USE + number;
}

struct coll_plan *coll_plan_begin(struct pml_team *team, enum coll_use use)
{
    const int tag = next_tag(team, use);
    struct coll_schedule *schedule =
        spare_count > 0 ? spares[--spare_count] : calloc(1, sizeof *schedule);
    if (!schedule)
        return NULL;
    struct coll_plan *plan = &schedule->plan;
    plan->team = schedule->team = coll_team_retain(team);
    coll_plan_on_team(plan);
    plan->use = use;
    plan->tag = tag;
    plan->status = plan->outcome = WEFT_OK;
    schedule->has_user_op = false;
    schedule->width = schedule->widest = 0;
    schedule->written = (struct coll_mark){.unused_scratch = &schedule->scratch};
    schedule->scheduler = NULL;
    schedule->rewritten = NULL;
    schedule->done = NULL;
    return plan;
}

struct coll_plan *coll_base_begin(struct pml_team *team, const struct coll_args *args,
                                  enum coll_use use)
{
    struct coll_plan *plan = coll_plan_begin(team, use);
    if (plan)
        coll_base_note_operation(plan, args);
    return plan;
}

static void destroy(struct coll_schedule *schedule)
{
    while (schedule->scratch) {
        struct coll_scratch *scratch = schedule->scratch;
        schedule->scratch = scratch->next;
        free(scratch);
    }
    free(schedule->steps);
    free(schedule->transfers);
    free(schedule);
}

static bool is_worth_keeping(const struct coll_schedule *schedule)
{
    size_t bytes = 0;
    for (const struct coll_scratch *scratch = schedule->scratch; scratch; scratch = scratch->next)
        bytes += scratch->size;
    return bytes <= SPARE_SCRATCH_MAX && schedule->step_capacity <= SPARE_STEPS_MAX;
}

void coll_free(struct coll_schedule *schedule)
{
    if (opal_unlikely(schedule->scheduler))
        schedule->scheduler->destroy(schedule->scheduler);
    coll_team_release(schedule->team);
    if (spare_count < SPARES_MAX && is_worth_keeping(schedule))
        spares[spare_count++] = schedule;
    else
        destroy(schedule);
}

void coll_base_free_spares(void)
{
    while (spare_count > 0)
        destroy(spares[--spare_count]);
}

weft_status coll_base_make_room(struct coll_schedule *schedule)
{
    if (opal_unlikely(schedule->widest > schedule->transfer_capacity)) {
        free(schedule->transfers);
        schedule->transfers = calloc(schedule->widest, sizeof *schedule->transfers);
        schedule->transfer_capacity = schedule->transfers ? schedule->widest : 0;
        if (!schedule->transfers)
            return WEFT_ERR_NO_MEMORY;
    }
    return schedule->plan.status;
}

weft_status coll_plan_end(struct coll_plan *plan, struct coll_schedule **result)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    const weft_status status = coll_base_make_room(schedule);
    schedule->sealed = schedule->written;
    if (status == WEFT_OK)
        *result = schedule;
    else
        coll_free(schedule);
    return status;
}

/* Levels */

void coll_plan_on_host(struct coll_plan *plan, const struct pml_layout *layout)
{
    const struct pml_place own = pml_layout_place(layout, plan->team->rank);
    plan->level = (struct coll_level){.layout = layout, .own = own};
    plan->rank = own.index;
    plan->size = coll_host_size(layout, own.host);
}

bool coll_plan_across(struct coll_plan *plan, const struct pml_layout *layout, int index, int root)
{
    const struct pml_place own = pml_layout_place(layout, plan->team->rank);
    const int root_host = root < 0 ? -1 : pml_layout_place(layout, root).host;
    plan->level = (struct coll_level){layout, true, own, index, root, root_host};
    plan->rank = own.host;
    plan->size = layout->host_count;
    return own.host == root_host ? plan->team->rank == root : own.index == index;
}

static int member_of(const struct coll_level *level, int rank)
{
    if (!level->is_across)
        return coll_member_at(level->layout, (struct pml_place){level->own.host, rank});
    return rank == level->root_host
               ? level->root
               : coll_member_at(level->layout, (struct pml_place){rank, level->index});
}

/* Steps */

static struct coll_step *add_step(struct coll_plan *plan, enum coll_step_kind kind)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    if (opal_unlikely(schedule->written.steps == schedule->step_capacity)) {
        const size_t capacity = opal_max(8, 2 * schedule->step_capacity);
        struct coll_step *steps = reallocarray(schedule->steps, capacity, sizeof *steps);
        if (!steps) {
            plan->status = WEFT_ERR_NO_MEMORY;
            return NULL;
        }
        schedule->steps = steps;
        schedule->step_capacity = capacity;
    }
    struct coll_step *step = &schedule->steps[schedule->written.steps++];
    step->kind = kind;
    return step;
}

static void add_transfer(struct coll_plan *plan, enum coll_step_kind kind,
                         const struct opal_buffer *buffer, int peer)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    struct coll_step *step = add_step(plan, kind);
    if (!step)
        return;
    step->transfer.buffer = *buffer;
    step->transfer.team = plan->team;
    step->transfer.peer = plan->level.layout ? member_of(&plan->level, peer) : peer;
    schedule->widest = opal_max(schedule->widest, ++schedule->width);
}

void coll_plan_send(struct coll_plan *plan, struct opal_buffer buffer, int peer)
{
    add_transfer(plan, STEP_SEND, &buffer, peer);
}

void coll_plan_recv(struct coll_plan *plan, struct opal_buffer buffer, int peer)
{
    add_transfer(plan, STEP_RECV, &buffer, peer);
}

void coll_plan_call(struct coll_plan *plan, coll_step_function *function, void *argument)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    struct coll_step *step = add_step(plan, STEP_CALL);
    if (!step)
        return;
    step->call.function = function;
    step->call.argument = argument;
    schedule->widest = opal_max(schedule->widest, ++schedule->width);
}

void coll_plan_work(struct coll_plan *plan, coll_work_function *function, void *argument)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    struct coll_step *step = add_step(plan, STEP_WORK);
    if (!step)
        return;
    step->work.function = function;
    step->work.argument = argument;
    schedule->widest = opal_max(schedule->widest, ++schedule->width);
}

void coll_plan_wait(struct coll_plan *plan)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    if (schedule->width > 0)
        add_step(plan, STEP_WAIT);
    schedule->width = 0;
}

void coll_plan_copy(struct coll_plan *plan, struct opal_buffer to, struct opal_buffer from)
{
    if (from.bytes == 0 || (to.base == from.base && to.type == from.type))
        return;
    struct coll_step *step = add_step(plan, STEP_COPY);
    if (!step)
        return;
    step->copy.to = to;
    step->copy.from = from;
}

void coll_plan_combine(struct coll_plan *plan, void *out, const void *left, const void *right,
                       size_t count)
{
    struct coll_step *step = count > 0 ? add_step(plan, STEP_COMBINE) : NULL;
    if (!step)
        return;
    step->combine.out = out;
    step->combine.left = left;
    step->combine.right = right;
    step->combine.count = count;
}

/* Loops */

static struct coll_loop *add_loop(struct coll_plan *plan, size_t rounds)
{
    coll_plan_wait(plan);
    struct coll_loop *loop = coll_plan_scratch(plan, sizeof *loop);
    struct coll_step *step = loop ? add_step(plan, STEP_LOOP) : NULL;
    if (!step)
        return NULL;
    loop->team = plan->team;
    loop->level = plan->level;
    loop->rank = plan->rank;
    loop->size = plan->size;
    loop->write_later = NULL;
    loop->rounds = rounds;
    return step->loop = loop;
}

void coll_plan_later(struct coll_plan *plan, coll_later_writer *write, void *state)
{
    struct coll_loop *loop = add_loop(plan, 1);
    if (!loop)
        return;
    loop->write_later = write;
    loop->state = state;
}

static void *copy_of(struct coll_plan *plan, const void *bytes, size_t size)
{
    void *copy = bytes ? coll_plan_scratch(plan, size) : NULL;
    return copy ? memcpy(copy, bytes, size) : NULL;
}

void coll_plan_loop(struct coll_plan *plan, const struct coll_args *args, size_t rounds,
                    coll_round_writer *write, const void *state, size_t state_size)
{
    if (rounds <= UNROLLED_ROUNDS_MAX) {
        const struct coll_level level = plan->level;
        const int rank = plan->rank, size = plan->size;
        for (size_t round = 0; round < rounds; round++) {
            coll_plan_wait(plan);
            write(plan, args, state, round);
            plan->level = level;
            plan->rank = rank;
            plan->size = size;
        }
        coll_plan_wait(plan);
        return;
    }
    struct coll_args *kept = copy_of(plan, args, sizeof *args);
    struct coll_loop *loop = kept ? add_loop(plan, rounds) : NULL;
    if (!loop)
        return;
    coll_plan_keep(plan, kept);
    loop->write_round = write;
    loop->args = kept;
    loop->state = copy_of(plan, state, state_size);
}

void coll_base_enter_loop(struct coll_schedule *schedule, struct coll_loop *loop)
{
    loop->outer = schedule->loop;
    loop->round = 0;
    loop->resumes_at = schedule->next;
    loop->mark = schedule->written;
    schedule->loop = loop;
    schedule->next = schedule->written.steps;
}

void coll_base_end_round(struct coll_schedule *schedule)
{
    struct coll_loop *loop = schedule->loop;
    struct coll_plan *plan = &schedule->plan;
    if (loop->round == loop->rounds) {
        /* The last round's scratch memory stays, for the steps that follow. */
        schedule->written.steps = loop->mark.steps;
        schedule->next = loop->resumes_at;
        schedule->loop = loop->outer;
        return;
    }
    schedule->written = loop->mark;
    schedule->next = loop->mark.steps;
    schedule->width = 0;
    plan->team = loop->team;
    plan->level = loop->level;
    plan->rank = loop->rank;
    plan->size = loop->size;
    const size_t round = loop->round++;
    if (loop->write_later)
        loop->write_later(plan, loop->state);
    else
        loop->write_round(plan, loop->args, loop->state, round);
}

/* Memory */

void coll_plan_keep(struct coll_plan *plan, struct coll_args *args)
{
    if (plan->use == COLL_BLOCKING || args->kind == COLL_BARRIER)
        return;
    if (args->kind >= COLL_REDUCE) {
        args->reduction.counts =
            copy_of(plan, args->reduction.counts, (size_t)plan->size * sizeof(size_t));
        return;
    }
    size_t sent = (size_t)coll_plan_peers(plan), received = sent;
    struct coll_neighbors *neighbors =
        args->kind == COLL_NEIGHBOR ? copy_of(plan, args->neighbors, sizeof *neighbors) : NULL;
    if (neighbors) {
        sent = (size_t)neighbors->destination_count;
        received = (size_t)neighbors->source_count;
        neighbors->destinations = copy_of(plan, neighbors->destinations, sent * sizeof(int));
        neighbors->sources = copy_of(plan, neighbors->sources, received * sizeof(int));
        args->neighbors = neighbors;
    }
    if (plan->status != WEFT_OK)
        return;
    args->send.blocks = copy_of(plan, args->send.blocks, sent * sizeof(struct opal_buffer));
    args->recv.blocks = copy_of(plan, args->recv.blocks, received * sizeof(struct opal_buffer));
}

void *coll_plan_scratch(struct coll_plan *plan, size_t bytes)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    const size_t used = schedule->written.small_bytes;
    if (bytes <= SMALL_SCRATCH_MAX && used + bytes < COLL_SMALL_SCRATCH) {
        schedule->written.small_bytes += opal_align_up(bytes + !bytes, _Alignof(max_align_t));
        return schedule->small_scratch + used;
    }
    struct coll_scratch *scratch = *schedule->written.unused_scratch;
    if (!scratch || scratch->size < bytes) {
        const size_t size = opal_align_up(bytes, OPAL_CACHE_LINE);
        struct coll_scratch *larger =
            bytes <= PTRDIFF_MAX ? aligned_alloc(OPAL_CACHE_LINE, sizeof *larger + size) : NULL;
        if (!larger) {
            plan->status = WEFT_ERR_NO_MEMORY;
            return NULL;
        }
        larger->next = scratch ? scratch->next : NULL;
        larger->size = size;
        free(scratch);
        scratch = *schedule->written.unused_scratch = larger;
    }
    schedule->written.unused_scratch = &scratch->next;
    return scratch->bytes;
}

/* Returns the bytes that `count` items need, and where in them their base lies. The base stays
 * aligned, whatever the type's lower bound. */
static size_t operand_size(const struct opal_datatype *type, size_t count, ptrdiff_t *base)
{
    ptrdiff_t lowest;
    const size_t span = opal_datatype_span(type, count, &lowest);
    const size_t padding = (size_t)lowest % _Alignof(max_align_t);
    *base = (ptrdiff_t)(padding - (size_t)lowest);
    /* A user's function may copy whole structs, with the padding at their end. */
    return padding + span + _Alignof(max_align_t);
}

bool coll_plan_operand(struct coll_plan *plan, size_t count, void **base)
{
    ptrdiff_t offset;
    void *memory =
        coll_plan_scratch(plan, operand_size(coll_schedule_of(plan)->type, count, &offset));
    *base = opal_displace(memory, offset);
    return memory != NULL;
}
