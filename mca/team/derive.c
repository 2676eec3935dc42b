/* The constructors that make teams of a parent's members. */
#include <stdlib.h>

#include "mca/team/context.h"

struct split_entry {
    int32_t color, key;
};

/* Gives up the references to the shape's groups. */
static weft_status agree_and_release(struct pml_team *parent, const struct team_shape *shape,
                                     struct pml_team **team)
{
    const weft_status status = team_agree(parent, shape, team);
    pml_group_release(shape->group);
    pml_group_release(shape->remote);
    return status;
}

/* `color` has been replaced by the rank in the parent, which breaks ties. */
static int compare_keys(const void *left, const void *right)
{
    const struct split_entry *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->color - b->color;
}

/* The members of `group` that have this colour, by key; NULL without memory. Spoils `entries`. */
static struct pml_group *group_of_color(const struct pml_group *group, struct split_entry *entries,
                                        int color)
{
    int size = 0;
    for (int i = 0; i < group->size; i++)
        if (entries[i].color == color)
            entries[size++] = (struct split_entry){i, entries[i].key};
    qsort(entries, (size_t)size, sizeof *entries, compare_keys);
    struct opal_name *members = calloc((size_t)size + 1, sizeof *members);
    if (!members)
        return NULL;
    for (int i = 0; i < size; i++)
        members[i] = pml_group_member(group, entries[i].color);
    struct pml_group *part = pml_group_create(members, size);
    free(members);
    return part;
}

/* `entries` are those of the own group, and then of any remote one. */
static struct team_shape shape_of_color(const struct pml_team *parent, struct split_entry *entries,
                                        int color)
{
    struct team_shape shape = {.group = group_of_color(parent->group, entries, color)};
    if (pml_team_is_inter(parent))
        shape.remote = group_of_color(parent->targets, entries + parent->size, color);
    shape.lacks_memory = !shape.group || (pml_team_is_inter(parent) && !shape.remote);
    if (shape.remote && shape.remote->size == 0) {
        pml_group_release(shape.group);
        shape.group = NULL;
    }
    return shape;
}

weft_status team_split(struct pml_team *parent, int color, int key, struct pml_team **team)
{
    const bool is_inter = pml_team_is_inter(parent);
    const struct split_entry own = {color, key};
    struct split_entry *entries =
        calloc((size_t)parent->size + (is_inter ? (size_t)parent->targets->size : 0), sizeof own);
    *team = NULL;
    if (!entries) {
        coll_abort_for_memory(parent->size + is_inter);
        return WEFT_ERR_NO_MEMORY;
    }
    weft_status status =
        coll_allgather_bytes(is_inter ? parent->coll->local : parent, &own, entries, sizeof own);
    if (status == WEFT_OK && is_inter)
        status = coll_allgather_bytes(parent, &own, entries + parent->size, sizeof own);
    struct team_shape shape = {0};
    if (status == WEFT_OK && color >= 0)
        shape = shape_of_color(parent, entries, color);
    free(entries);
    return status == WEFT_OK ? agree_and_release(parent, &shape, team) : status;
}

weft_status team_subset(struct pml_team *parent, struct pml_group *group, struct pml_team **team)
{
    const int member = group ? pml_group_find(group, parent->worker->job->self) : -1;
    if (pml_team_is_inter(parent))
        return team_split(parent, member < 0 ? -1 : 0, member, team);
    return team_agree(parent, &(struct team_shape){.group = member < 0 ? NULL : group}, team);
}

static struct pml_group *concatenate(const struct pml_group *first, const struct pml_group *second)
{
    const int size = first->size + second->size;
    struct opal_name *members = calloc((size_t)size, sizeof *members);
    if (!members)
        return NULL;
    for (int i = 0; i < size; i++)
        members[i] = i < first->size ? pml_group_member(first, i)
                                     : pml_group_member(second, i - first->size);
    struct pml_group *both = pml_group_create(members, size);
    free(members);
    return both;
}

weft_status team_merge(struct pml_team *inter, bool high, struct pml_team **team)
{
    /* On an inter-team this gives the other side's value. */
    bool is_remote_high = high;
    const weft_status status = coll_allreduce_and(inter, &is_remote_high);
    if (status != WEFT_OK)
        return status;
    const struct pml_group *own = inter->group, *remote = inter->targets;
    const bool goes_first =
        high != is_remote_high
            ? !high
            : opal_name_compare(pml_group_member(own, 0), pml_group_member(remote, 0)) < 0;
    struct pml_group *both = goes_first ? concatenate(own, remote) : concatenate(remote, own);
    return agree_and_release(inter, &(struct team_shape){.group = both, .lacks_memory = !both},
                             team);
}

static struct pml_group *group_of_host(const struct pml_team *team)
{
    const struct pml_layout *layout = team->layout;
    const int host = pml_layout_place(layout, team->rank).host;
    const int count = coll_host_size(layout, host);
    if (layout->form != PML_LAYOUT_TABLE)
        return pml_group_slice(team->group, coll_member_at(layout, (struct pml_place){host, 0}),
                               layout->form == PML_LAYOUT_BLOCKS ? 1 : layout->host_count, count);
    struct opal_name *members = calloc((size_t)count, sizeof *members);
    if (!members)
        return NULL;
    for (int i = 0; i < count; i++)
        members[i] =
            pml_group_member(team->group, coll_member_at(layout, (struct pml_place){host, i}));
    struct pml_group *group = pml_group_create(members, count);
    free(members);
    return group;
}

weft_status team_of_host(struct pml_team *team, struct pml_team **host)
{
    struct team_shape shape = {.group = group_of_host(team)};
    shape.lacks_memory = !shape.group;
    const weft_status status = agree_and_release(team, &shape, host);
    if (status == WEFT_OK)
        pml_team_serve(*host, team);
    return status;
}
