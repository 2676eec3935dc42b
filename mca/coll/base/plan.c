/* Writes schedules, and keeps the memory of finished ones for the next. */
#include <stdlib.h>

#include "mca/coll/base/base.h"

enum {
    SPARES_MAX = 2,
    SPARE_SCRATCH_MAX = 16 << 20, /* fresh pages cost more than the copy into them */
    SPARE_STEPS_MAX = 4096,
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
int coll_base_next_tag(struct pml_team *team, enum coll_use use)
{
    const int number = (int)(coll_base_of(team)->sequence++ % TAGS_PER_USE);
    return (use == COLL_PERSISTENT ? 2 : 1) * TAGS_PER_USE + number;
}

struct coll_schedule *coll_base_begin(struct pml_team *team, int tag)
{
    struct coll_schedule *schedule =
        spare_count > 0 ? spares[--spare_count] : calloc(1, sizeof *schedule);
    if (!schedule)
        return NULL;
    schedule->plan.status = WEFT_OK;
    schedule->team = coll_team_retain(team);
    schedule->tag = tag;
    schedule->has_user_op = false;
    schedule->step_count = schedule->width = schedule->widest = 0;
    schedule->unused_scratch = &schedule->scratch;
    return schedule;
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

weft_status coll_base_seal(struct coll_schedule *schedule)
{
    weft_status status = schedule->plan.status;
    if (status == WEFT_OK && schedule->widest > schedule->transfer_capacity) {
        free(schedule->transfers);
        schedule->transfers = calloc(schedule->widest, sizeof *schedule->transfers);
        schedule->transfer_capacity = schedule->transfers ? schedule->widest : 0;
        if (!schedule->transfers)
            status = WEFT_ERR_NO_MEMORY;
    }
    if (status != WEFT_OK)
        coll_free(schedule);
    return status;
}

struct coll_plan *coll_plan_begin(struct pml_team *team, enum coll_use use)
{
    struct coll_schedule *schedule = coll_base_begin(team, coll_base_next_tag(team, use));
    if (!schedule)
        return NULL;
    schedule->plan.team = team;
    return &schedule->plan;
}

weft_status coll_plan_end(struct coll_plan *plan, struct coll_schedule **schedule)
{
    const weft_status status = coll_base_seal(coll_schedule_of(plan));
    if (status == WEFT_OK)
        *schedule = coll_schedule_of(plan);
    return status;
}

static struct coll_step *add_step(struct coll_plan *plan, enum coll_step_kind kind)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    if (opal_unlikely(schedule->step_count == schedule->step_capacity)) {
        const size_t capacity = opal_max(8, 2 * schedule->step_capacity);
        struct coll_step *steps = reallocarray(schedule->steps, capacity, sizeof *steps);
        if (!steps) {
            plan->status = WEFT_ERR_NO_MEMORY;
            return NULL;
        }
        schedule->steps = steps;
        schedule->step_capacity = capacity;
    }
    struct coll_step *step = &schedule->steps[schedule->step_count++];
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
    step->transfer.peer = peer;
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

void *coll_plan_scratch(struct coll_plan *plan, size_t bytes)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    struct coll_scratch *scratch = *schedule->unused_scratch;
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
        scratch = *schedule->unused_scratch = larger;
    }
    schedule->unused_scratch = &scratch->next;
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

void *coll_operand_alloc(const struct coll_reduction *reduction, size_t count, void **base)
{
    ptrdiff_t offset;
    void *memory = malloc(operand_size(reduction->type, count, &offset));
    *base = opal_displace(memory, offset);
    return memory;
}
