#include "mca/pml/group.h"

#include <stdlib.h>

static struct pml_group *allocate(int size, int span_count, size_t listed)
{
    struct pml_group *group = malloc(sizeof *group + (size_t)span_count * sizeof *group->spans +
                                     listed * sizeof(uint32_t));
    if (!group)
        return NULL;
    atomic_init(&group->references, 1);
    group->size = size;
    group->span_count = span_count;
    group->is_strided = span_count == 1 && listed == 0;
    return group;
}

struct pml_group *pml_group_create_strided(struct opal_name first, int stride, int size)
{
    struct pml_group *group = allocate(size, size > 0, 0);
    if (group && size > 0)
        group->spans[0] =
            (struct pml_span){first.world, first.rank, size > 1 ? stride : 1, NULL, 0, size};
    return group;
}

/* The span that begins at `start`. Its stride is 0 if its ranks have to be listed. */
static struct pml_span span_from(const struct opal_name *members, int size, int start)
{
    const struct opal_name *first = &members[start];
    struct pml_span span = {first->world, first->rank, 1, NULL, start, 1};
    for (; start + span.size < size && first[span.size].world == span.world; span.size++) {
        const int32_t step = (int32_t)(first[span.size].rank - first[span.size - 1].rank);
        span.stride = span.size == 1 || step == span.stride ? step : 0;
    }
    return span;
}

struct pml_group *pml_group_create(const struct opal_name *members, int size)
{
    int span_count = 0;
    size_t listed = 0;
    for (int start = 0; start < size; span_count++) {
        const struct pml_span span = span_from(members, size, start);
        listed += span.stride == 0 ? (size_t)span.size : 0;
        start += span.size;
    }
    struct pml_group *group = allocate(size, span_count, listed);
    if (!group)
        return NULL;
    uint32_t *list = (uint32_t *)(group->spans + span_count);
    for (int i = 0, start = 0; i < span_count; i++) {
        struct pml_span *span = &group->spans[i];
        *span = span_from(members, size, start);
        if (span->stride == 0) {
            span->ranks = list;
            for (int member = start; member < start + span->size; member++)
                *list++ = members[member].rank;
        }
        start += span->size;
    }
    return group;
}

struct pml_group *pml_group_slice(const struct pml_group *group, int start, int step, int size)
{
    if (group->is_strided)
        return pml_group_create_strided(pml_group_member(group, start),
                                        size > 1 ? step * group->spans[0].stride : 1, size);
    struct opal_name *members = calloc((size_t)size, sizeof *members);
    if (!members)
        return NULL;
    for (int i = 0; i < size; i++)
        members[i] = pml_group_member(group, start + i * step);
    struct pml_group *slice = pml_group_create(members, size);
    free(members);
    return slice;
}

struct pml_group *pml_group_retain(struct pml_group *group)
{
    atomic_fetch_add_explicit(&group->references, 1, memory_order_relaxed);
    return group;
}

void pml_group_release(struct pml_group *group)
{
    if (group && atomic_fetch_sub_explicit(&group->references, 1, memory_order_acq_rel) == 1)
        free(group);
}

static int find_in_span(const struct pml_span *span, uint32_t rank)
{
    if (span->ranks) {
        for (int i = 0; i < span->size; i++)
            if (span->ranks[i] == rank)
                return i;
        return -1;
    }
    const int64_t distance = (int64_t)rank - span->first;
    const int64_t index = distance / span->stride;
    return distance % span->stride == 0 && index >= 0 && index < span->size ? (int)index : -1;
}

int pml_group_find(const struct pml_group *group, struct opal_name id)
{
    for (int i = 0; i < group->span_count; i++) {
        const struct pml_span *span = &group->spans[i];
        const int index = span->world == id.world ? find_in_span(span, id.rank) : -1;
        if (index >= 0)
            return span->start + index;
    }
    return -1;
}

uint64_t pml_group_hash(const struct pml_group *group)
{
    uint64_t hash = 0;
    for (int i = 0; i < group->span_count; i++) {
        const struct pml_span *span = &group->spans[i];
        const uint64_t words[] = {
            hash,
            span->world,
            span->first,
            (uint64_t)span->stride,
            (uint64_t)span->size,
            span->ranks ? opal_digest(span->ranks, (size_t)span->size * sizeof *span->ranks) : 0};
        hash = opal_digest(words, sizeof words);
    }
    return hash;
}

const struct pml_span *pml_group_span_of(const struct pml_group *group, int member)
{
    int low = 0;
    for (int high = group->span_count; high - low > 1;) {
        const int middle = low + (high - low) / 2;
        if (group->spans[middle].start <= member)
            low = middle;
        else
            high = middle;
    }
    return &group->spans[low];
}
