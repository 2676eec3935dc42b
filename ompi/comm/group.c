#include "ompi/comm/group.h"

#include <stdlib.h>

static struct ompi_group empty = {.session = MPI_SESSION_NULL};

int ompi_groups_open(void)
{
    if (!empty.members)
        empty.members = pml_group_create(NULL, 0);
    if (!empty.members || !ompi_handle_define(OMPI_GROUP, MPI_GROUP_EMPTY, &empty))
        return ompi_no_memory();
    return MPI_SUCCESS;
}

int ompi_group_publish(MPI_Session session, struct pml_group *group, MPI_Group *handle)
{
    OMPI_REQUIRE(handle, MPI_ERR_ARG, "the pointer for the group is NULL");
    if (group->size == 0) {
        *handle = MPI_GROUP_EMPTY;
        return MPI_SUCCESS;
    }
    void *created;
    struct ompi_group *object = ompi_handle_allocate(OMPI_GROUP, sizeof *object, &created);
    if (!object)
        return ompi_no_memory();
    *object = (struct ompi_group){pml_group_retain(group), session};
    *handle = created;
    return MPI_SUCCESS;
}

MPI_Session ompi_group_session(MPI_Group group)
{
    const struct ompi_group *object = ompi_handle_find(OMPI_GROUP, group);
    return object ? object->session : MPI_SESSION_NULL;
}

/* Finding members */

struct place {
    struct opal_name id;
    int member;
};

static int compare_places(const void *a, const void *b)
{
    return opal_name_compare(((const struct place *)a)->id, ((const struct place *)b)->id);
}

/* Answers many lookups in an irregular group without a scan for each. */
struct directory {
    const struct pml_group *group;
    struct place *sorted; /* NULL where a scan is as good, or memory is short */
};

static struct directory directory_for(const struct pml_group *group, int lookups)
{
    enum { FEW_LOOKUPS = 16 };
    struct directory directory = {group, NULL};
    if (!group->is_strided && lookups > FEW_LOOKUPS)
        directory.sorted = calloc((size_t)group->size, sizeof *directory.sorted);
    if (directory.sorted) {
        for (int i = 0; i < group->size; i++)
            directory.sorted[i] = (struct place){pml_group_member(group, i), i};
        qsort(directory.sorted, (size_t)group->size, sizeof *directory.sorted, compare_places);
    }
    return directory;
}

static int look_up(const struct directory *directory, struct opal_name id)
{
    if (!directory->sorted) {
        const int member = pml_group_find(directory->group, id);
        return member < 0 ? MPI_UNDEFINED : member;
    }
    const struct place *found =
        bsearch(&(struct place){.id = id}, directory->sorted, (size_t)directory->group->size,
                sizeof *found, compare_places);
    return found ? found->member : MPI_UNDEFINED;
}

static int count_shared(const struct pml_group *from, const struct pml_group *to, int *places)
{
    const struct directory directory = directory_for(to, from->size);
    int shared = 0;
    for (int i = 0; i < from->size; i++) {
        const int place = look_up(&directory, pml_group_member(from, i));
        shared += place != MPI_UNDEFINED;
        if (places)
            places[i] = place;
    }
    free(directory.sorted);
    return shared;
}

int ompi_group_count_shared(const struct pml_group *a, const struct pml_group *b)
{
    return count_shared(a, b, NULL);
}

int *ompi_group_translate(const struct pml_group *from, const struct pml_group *to)
{
    int *places = calloc((size_t)from->size + 1, sizeof *places);
    if (places)
        count_shared(from, to, places);
    return places;
}

int ompi_group_likeness(const struct pml_group *a, const struct pml_group *b)
{
    if (a->size != b->size)
        return MPI_UNEQUAL;
    for (int i = 0; a != b && i < a->size; i++)
        if (!opal_name_equal(pml_group_member(a, i), pml_group_member(b, i)))
            return ompi_group_count_shared(a, b) == a->size ? MPI_SIMILAR : MPI_UNEQUAL;
    return MPI_IDENT;
}

/* Queries */

int ompi_group_size(MPI_Group group, int *size)
{
    struct pml_group *members;
    OMPI_TRY(ompi_group_resolve(group, "group", &members));
    OMPI_REQUIRE_POINTER(size);
    *size = members->size;
    return MPI_SUCCESS;
}

int ompi_group_rank(MPI_Group group, int *rank)
{
    OMPI_REQUIRE_INITIALIZED();
    struct pml_group *members;
    OMPI_TRY(ompi_group_resolve(group, "group", &members));
    OMPI_REQUIRE_POINTER(rank);
    *rank = look_up(&(struct directory){members, NULL}, ompi_engine.worker->job->self);
    return MPI_SUCCESS;
}

int ompi_group_compare(MPI_Group group1, MPI_Group group2, int *result)
{
    struct pml_group *first;
    OMPI_TRY(ompi_group_resolve(group1, "group1", &first));
    struct pml_group *second;
    OMPI_TRY(ompi_group_resolve(group2, "group2", &second));
    OMPI_REQUIRE_POINTER(result);
    *result = ompi_group_likeness(first, second);
    return MPI_SUCCESS;
}

int ompi_group_translate_ranks(MPI_Group group1, int n, const int ranks1[], MPI_Group group2,
                               int ranks2[])
{
    struct pml_group *from;
    OMPI_TRY(ompi_group_resolve(group1, "group1", &from));
    struct pml_group *to;
    OMPI_TRY(ompi_group_resolve(group2, "group2", &to));
    OMPI_REQUIRE_NATURAL(n, MPI_ERR_ARG);
    OMPI_REQUIRE(n == 0 || (ranks1 && ranks2), MPI_ERR_ARG, "ranks1 or ranks2 is NULL");
    for (int i = 0; i < n; i++)
        if (ranks1[i] != MPI_PROC_NULL)
            OMPI_REQUIRE_BELOW(ranks1[i], from->size, MPI_ERR_RANK);
    const struct directory directory = directory_for(to, n);
    for (int i = 0; i < n; i++)
        ranks2[i] = ranks1[i] == MPI_PROC_NULL
                        ? MPI_PROC_NULL
                        : look_up(&directory, pml_group_member(from, ranks1[i]));
    free(directory.sorted);
    return MPI_SUCCESS;
}

/* Constructors */

/* Frees `ids`. */
static int build(MPI_Session session, struct opal_name *ids, int size, MPI_Group *newgroup)
{
    struct pml_group *members = pml_group_create(ids, size);
    free(ids);
    if (!members)
        return ompi_no_memory();
    const int error = ompi_group_publish(session, members, newgroup);
    pml_group_release(members);
    return error;
}

/* Appends the members of `from` that are in `other`, or those that are not; gives how many. */
static int filter(const struct pml_group *from, const struct pml_group *other, bool wants_shared,
                  struct opal_name *ids)
{
    const struct directory directory = directory_for(other, from->size);
    int size = 0;
    for (int i = 0; i < from->size; i++) {
        const struct opal_name id = pml_group_member(from, i);
        if ((look_up(&directory, id) != MPI_UNDEFINED) == wants_shared)
            ids[size++] = id;
    }
    free(directory.sorted);
    return size;
}

enum set_operation { UNION, INTERSECTION, DIFFERENCE };

static int combine(MPI_Group group1, MPI_Group group2, enum set_operation operation,
                   MPI_Group *newgroup)
{
    struct pml_group *first;
    OMPI_TRY(ompi_group_resolve(group1, "group1", &first));
    struct pml_group *second;
    OMPI_TRY(ompi_group_resolve(group2, "group2", &second));
    struct opal_name *ids = calloc((size_t)first->size + (size_t)second->size + 1, sizeof *ids);
    if (!ids)
        return ompi_no_memory();
    int size =
        filter(first, operation == UNION ? empty.members : second, operation == INTERSECTION, ids);
    if (operation == UNION)
        size += filter(second, first, false, ids + size);
    return build(ompi_group_session(first->size ? group1 : group2), ids, size, newgroup);
}

int ompi_group_union(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return combine(group1, group2, UNION, newgroup);
}

int ompi_group_intersection(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return combine(group1, group2, INTERSECTION, newgroup);
}

int ompi_group_difference(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return combine(group1, group2, DIFFERENCE, newgroup);
}

/* Members that are named one by one or in ranges, each at most once. */
struct choice {
    const struct pml_group *group;
    bool *is_chosen;
    struct opal_name *ids;
    int size;
};

static int choose(struct choice *choice, int rank, int repeat_error)
{
    OMPI_REQUIRE_BELOW(rank, choice->group->size, MPI_ERR_RANK);
    OMPI_REQUIRE(!choice->is_chosen[rank], repeat_error, "rank %d is named twice", rank);
    choice->is_chosen[rank] = true;
    choice->ids[choice->size++] = pml_group_member(choice->group, rank);
    return MPI_SUCCESS;
}

static int choose_range(struct choice *choice, int first, int last, int stride)
{
    OMPI_REQUIRE(stride != 0 && (first == last || (first < last) == (stride > 0)), MPI_ERR_ARG,
                 "ranges has a stride of %d, which does not lead from %d to %d", stride, first,
                 last);
    for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
        OMPI_TRY(choose(choice, (int)rank, MPI_ERR_ARG));
    return MPI_SUCCESS;
}

enum selection { INCLUDE, EXCLUDE };

/* The members are named by `ranks` or, if that is NULL, by `ranges`. */
static int subset(MPI_Group group, int n, const int ranks[], int ranges[][3],
                  enum selection selection, MPI_Group *newgroup)
{
    struct pml_group *members;
    OMPI_TRY(ompi_group_resolve(group, "group", &members));
    OMPI_REQUIRE_NATURAL(n, MPI_ERR_ARG);
    OMPI_REQUIRE(n == 0 || ranks || ranges, MPI_ERR_ARG, "the list of ranks is NULL");
    struct choice choice = {.group = members,
                            .is_chosen = calloc((size_t)members->size + 1, sizeof(bool)),
                            .ids = calloc((size_t)members->size + 1, sizeof(struct opal_name))};
    int error = choice.is_chosen && choice.ids ? MPI_SUCCESS : ompi_no_memory();
    for (int i = 0; i < n && !error; i++)
        error = ranks ? choose(&choice, ranks[i], MPI_ERR_RANK)
                      : choose_range(&choice, ranges[i][0], ranges[i][1], ranges[i][2]);
    if (!error && selection == EXCLUDE) {
        choice.size = 0;
        for (int i = 0; i < members->size; i++)
            if (!choice.is_chosen[i])
                choice.ids[choice.size++] = pml_group_member(members, i);
    }
    free(choice.is_chosen);
    if (!error)
        return build(ompi_group_session(group), choice.ids, choice.size, newgroup);
    free(choice.ids);
    return error;
}

int ompi_group_incl(MPI_Group group, int n, const int ranks[], MPI_Group *newgroup)
{
    return subset(group, n, ranks, NULL, INCLUDE, newgroup);
}

int ompi_group_excl(MPI_Group group, int n, const int ranks[], MPI_Group *newgroup)
{
    return subset(group, n, ranks, NULL, EXCLUDE, newgroup);
}

int ompi_group_range_incl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    return subset(group, n, NULL, ranges, INCLUDE, newgroup);
}

int ompi_group_range_excl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    return subset(group, n, NULL, ranges, EXCLUDE, newgroup);
}

int ompi_group_free(MPI_Group *group)
{
    OMPI_REQUIRE_POINTER(group);
    struct ompi_group *object = ompi_handle_find(OMPI_GROUP, *group);
    OMPI_TRY(ompi_handle_check(object, OMPI_GROUP, *group, "group", MPI_ERR_GROUP));
    if (*group != MPI_GROUP_EMPTY) {
        ompi_handle_destroy(*group);
        pml_group_release(object->members);
        free(object);
    }
    *group = MPI_GROUP_NULL;
    return MPI_SUCCESS;
}
