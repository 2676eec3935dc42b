/* Groups: ordered sets of process ids, which may come from several worlds. A group is constant and
 * counted, and needs no lock. */
#ifndef MCA_PML_GROUP_H
#define MCA_PML_GROUP_H

#include <stdatomic.h>

#include "opal/name.h"

/* Consecutive members of one world. */
struct pml_span {
    uint64_t world;
    uint32_t first; /* the ranks in that world are first, first + stride, ... */
    int32_t stride;
    const uint32_t *ranks; /* unless they are listed here */
    int start, size;       /* in the group */
};

struct pml_group {
    atomic_uint references;
    int size, span_count;
    bool is_strided; /* it is one span, without a list */
    struct pml_span spans[];
};

/* Both return NULL without memory. */
OPAL_API struct pml_group *pml_group_create(const struct opal_name *members, int size);
OPAL_API struct pml_group *pml_group_create_strided(struct opal_name first, int stride, int size);

/* The members `start`, `start + step` and so on of another group. Strided if that one is. */
OPAL_API struct pml_group *pml_group_slice(const struct pml_group *group, int start, int step,
                                           int size);

OPAL_API struct pml_group *pml_group_retain(struct pml_group *group);
OPAL_API void pml_group_release(struct pml_group *group);

/* The member with that process id, or -1. Linear in the size, unless the group is strided. */
OPAL_API int pml_group_find(const struct pml_group *group, struct opal_name id);

/* The same on every host for equal groups. */
OPAL_API uint64_t pml_group_hash(const struct pml_group *group);

OPAL_API const struct pml_span *pml_group_span_of(const struct pml_group *group, int member);

OPAL_INLINE struct opal_name pml_group_member(const struct pml_group *group, int member)
{
    const struct pml_span *span = group->spans;
    if (opal_unlikely(!group->is_strided)) {
        if (group->span_count > 1)
            span = pml_group_span_of(group, member);
        member -= span->start;
        if (span->ranks)
            return (struct opal_name){span->world, span->ranks[member], 0};
    }
    return (struct opal_name){span->world, span->first + (uint32_t)member * (uint32_t)span->stride,
                              0};
}

#endif
