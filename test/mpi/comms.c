/* Groups, communicators, attributes and info objects. Three ranks or more. */
#include "test/mpi/seeded.h"

enum { RANKS_MAX = 16 };

/* A group as a plain list of ranks in WORLD. */
struct list {
    int size, ranks[RANKS_MAX];
};

static int place_in(const struct list *list, int rank)
{
    for (int i = 0; i < list->size; i++)
        if (list->ranks[i] == rank)
            return i;
    return MPI_UNDEFINED;
}

static struct list random_list(void)
{
    struct list list = {0};
    for (int tries = random_below(2 * ranks); tries > 0; tries--) {
        const int rank = random_below(ranks);
        if (place_in(&list, rank) == MPI_UNDEFINED)
            list.ranks[list.size++] = rank;
    }
    return list;
}

static struct list series(int first, int step)
{
    struct list list = {0};
    for (int rank = first; rank >= 0 && rank < ranks; rank += step)
        list.ranks[list.size++] = rank;
    return list;
}

/* `start`, followed by those of `from` that are in `other`, or that are not. */
static struct list append_if(struct list start, struct list from, struct list other, bool is_in)
{
    for (int i = 0; i < from.size; i++)
        if ((place_in(&other, from.ranks[i]) != MPI_UNDEFINED) == is_in)
            start.ranks[start.size++] = from.ranks[i];
    return start;
}

static MPI_Group group_of(struct list list)
{
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, list.size, list.ranks, &group);
    MPI_Group_free(&world);
    return group;
}

/* Frees `group`. */
static void expect_members(MPI_Group group, struct list expected)
{
    const struct list everyone = series(0, 1);
    int size, rank, places[RANKS_MAX];
    MPI_Group world = group_of(everyone);
    MPI_Group_size(group, &size);
    MPI_Group_rank(group, &rank);
    CHECK(size == expected.size && rank == place_in(&expected, me));
    MPI_Group_translate_ranks(world, ranks, everyone.ranks, group, places);
    for (int i = 0; i < ranks; i++)
        CHECK(places[i] == place_in(&expected, i));
    MPI_Group_free(&world);
    MPI_Group_free(&group);
}

static void groups(void)
{
    const struct list none = {0}, everyone = series(0, 1);
    MPI_Group world = group_of(everyone), result;
    for (int round = 0; round < 300; round++) {
        const struct list a = random_list(), b = random_list();
        const int first = random_below(ranks), step = (int[]){-2, -1, 1, 3}[random_below(4)];
        int range[1][3] = {{first, step < 0 ? 0 : ranks - 1, step}}, comparison;
        MPI_Group left = group_of(a), right = group_of(b);
        MPI_Group_union(left, right, &result);
        expect_members(result, append_if(a, b, a, false));
        MPI_Group_intersection(left, right, &result);
        expect_members(result, append_if(none, a, b, true));
        MPI_Group_difference(left, right, &result);
        expect_members(result, append_if(none, a, b, false));
        MPI_Group_excl(world, a.size, a.ranks, &result);
        expect_members(result, append_if(none, everyone, a, false));
        MPI_Group_range_incl(world, 1, range, &result);
        expect_members(result, series(first, step));
        MPI_Group_range_excl(world, 1, range, &result);
        expect_members(result, append_if(none, everyone, series(first, step), false));
        MPI_Group_compare(left, right, &comparison);
        const bool is_alike = a.size == b.size && append_if(none, a, b, true).size == a.size;
        CHECK(comparison ==
              (!memcmp(&a, &b, sizeof a) ? MPI_IDENT : (is_alike ? MPI_SIMILAR : MPI_UNEQUAL)));
        expect_members(left, a);
        expect_members(right, b);
    }
    MPI_Group_free(&world);
}

/* By its group, and by who answers. Frees `comm`. */
static void expect_comm(MPI_Comm comm, struct list expected)
{
    MPI_Group group;
    int answers[RANKS_MAX];
    CHECK((comm == MPI_COMM_NULL) == (place_in(&expected, me) == MPI_UNDEFINED));
    if (comm == MPI_COMM_NULL)
        return;
    MPI_Comm_group(comm, &group);
    expect_members(group, expected);
    MPI_Allgather(&me, 1, MPI_INT, answers, 1, MPI_INT, comm);
    CHECK(!memcmp(answers, expected.ranks, (size_t)expected.size * sizeof(int)));
    MPI_Comm_free(&comm);
}

static void constructors(void)
{
    for (int round = 0; round < 20; round++) {
        const struct list members = random_list();
        const int place = place_in(&members, me);
        MPI_Group group = group_of(members);
        MPI_Comm comm;
        MPI_Comm_create(WORLD, group, &comm);
        expect_comm(comm, members);
        MPI_Comm_split(WORLD, place == MPI_UNDEFINED ? place : 5, place - 3, &comm);
        expect_comm(comm, members);
        if (place != MPI_UNDEFINED) {
            MPI_Comm_create_group(WORLD, group, round, &comm);
            expect_comm(comm, members);
            MPI_Comm_create_from_group(group, "round", MPI_INFO_NULL, MPI_ERRORS_ABORT, &comm);
            expect_comm(comm, members);
        }
        MPI_Group_free(&group);
    }
    MPI_Comm halves;
    MPI_Comm_split(WORLD, me % 2, 0, &halves);
    expect_comm(halves, series(me % 2, 2));
}

/* Ranks that hold different numbers of communicators still keep each one's messages apart. */
static void isolation(void)
{
    enum { COPIES = 6 };
    MPI_Comm own[RANKS_MAX], copies[COPIES];
    MPI_Request made[COPIES], sends[COPIES];
    int labels[COPIES], comparison;
    for (int i = 0; i < me; i++)
        MPI_Comm_dup(MPI_COMM_SELF, &own[i]);
    for (int i = 0; i < COPIES; i++)
        MPI_Comm_idup(WORLD, &copies[i], &made[i]);
    MPI_Waitall(COPIES, made, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COPIES; i++) {
        labels[i] = i;
        MPI_Isend(&labels[i], 1, MPI_INT, (me + 1) % ranks, 0, copies[i], &sends[i]);
    }
    for (int i = COPIES - 1, label; i >= 0; i--) {
        MPI_Recv(&label, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[i], MPI_STATUS_IGNORE);
        MPI_Comm_compare(WORLD, copies[i], &comparison);
        CHECK(label == i && comparison == MPI_CONGRUENT);
        MPI_Comm_free(&copies[i]);
    }
    MPI_Waitall(COPIES, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < me; i++)
        MPI_Comm_free(&own[i]);
}

/* Between the even ranks and the odd ones. Frees `inter`. */
static void expect_bridge(MPI_Comm inter)
{
    const struct list evens = series(0, 2), odds = series(1, 2), remote = me % 2 ? evens : odds;
    MPI_Group group;
    MPI_Comm merged;
    int is_inter, answers[RANKS_MAX];
    MPI_Comm_test_inter(inter, &is_inter);
    CHECK(is_inter && rank_in(inter) == me / 2);
    MPI_Comm_remote_group(inter, &group);
    expect_members(group, remote);
    MPI_Allgather(&me, 1, MPI_INT, answers, 1, MPI_INT, inter);
    CHECK(!memcmp(answers, remote.ranks, (size_t)remote.size * sizeof(int)));
    MPI_Intercomm_merge(inter, me % 2 == 0, &merged);
    expect_comm(merged, append_if(odds, evens, odds, false));
    MPI_Comm_free(&inter);
}

static void bridges(void)
{
    MPI_Group local = group_of(series(me % 2, 2)), remote = group_of(series(1 - me % 2, 2));
    MPI_Comm half, inter, derived;
    MPI_Request request;
    MPI_Comm_create(WORLD, local, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - me % 2, 9, &inter);
    MPI_Comm_idup(inter, &derived, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_bridge(derived);
    MPI_Comm_split(inter, 0, 0, &derived);
    expect_bridge(derived);
    MPI_Comm_create(inter, local, &derived);
    expect_bridge(derived);
    MPI_Comm_split(inter, me % 2, 0, &derived);
    CHECK(derived == MPI_COMM_NULL);
    expect_bridge(inter);
    MPI_Intercomm_create_from_groups(local, 0, remote, 0, "bridge", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &inter);
    expect_bridge(inter);
    MPI_Comm_free(&half);
    MPI_Group_free(&local);
    MPI_Group_free(&remote);
}

static void hosts(void)
{
    char names[RANKS_MAX][MPI_MAX_PROCESSOR_NAME] = {0};
    struct list neighbours = {0};
    MPI_Comm comm;
    MPI_Info info;
    MPI_Get_processor_name(names[me], &(int){0});
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, names, sizeof *names, MPI_CHAR, WORLD);
    for (int rank = ranks - 1; rank >= 0; rank--)
        if (strcmp(names[rank], names[me]) == 0)
            neighbours.ranks[neighbours.size++] = rank;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -me, MPI_INFO_NULL, &comm);
    expect_comm(comm, neighbours);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, -me, info, &comm);
    expect_comm(comm, neighbours);
    MPI_Info_set(info, "mpi_hw_resource_type", "teapot");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Info_free(&info);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &comm);
    if (comm != MPI_COMM_NULL) {
        CHECK(size_of(comm) < ranks && size_of(comm) <= neighbours.size);
        MPI_Comm_free(&comm);
    }
}

/* An attribute's value points into this, so that a copy can be told from its original. */
static int deletions[3];

static int copy_to_next(MPI_Comm comm, int key, void *outcome, void *value, void *copy, int *keep)
{
    (void)comm, (void)key;
    *(int **)copy = (int *)value + 1;
    *keep = true;
    return *(int *)outcome;
}

static int count_deletion(MPI_Comm comm, int key, void *value, void *outcome)
{
    (void)comm, (void)key;
    ++*(int *)value;
    return *(int *)outcome;
}

static int *attribute_of(MPI_Comm comm, int key)
{
    int *value, is_set;
    MPI_Comm_get_attr(comm, key, &value, &is_set);
    return is_set ? value : NULL;
}

static void attributes(void)
{
    int outcome = MPI_SUCCESS, counted, kept, dropped;
    MPI_Comm comm, copy;
    return_errors();
    CHECK(*attribute_of(WORLD, MPI_TAG_UB) == INT32_MAX);
    CHECK(*attribute_of(WORLD, MPI_UNIVERSE_SIZE) >= ranks && !*attribute_of(WORLD, MPI_APPNUM));
    FAILS(MPI_ERR_KEYVAL, MPI_Comm_set_attr(WORLD, MPI_TAG_UB, &outcome));
    MPI_Comm_create_keyval(copy_to_next, count_deletion, &counted, &outcome);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &kept, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    FAILS(MPI_ERR_KEYVAL, MPI_Type_set_attr(MPI_INT, kept, NULL));
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, counted, &deletions[0]);
    MPI_Comm_set_attr(comm, counted, &deletions[1]);
    MPI_Comm_set_attr(comm, kept, &kept);
    MPI_Comm_set_attr(comm, dropped, &dropped);
    MPI_Comm_dup(comm, &copy);
    CHECK(deletions[0] == 1 && attribute_of(copy, counted) == &deletions[2]);
    CHECK(attribute_of(copy, kept) == &kept && !attribute_of(copy, dropped));
    MPI_Comm_free(&copy);
    CHECK(deletions[1] == 0 && deletions[2] == 1);

    outcome = MPI_ERR_IO;
    FAILS(MPI_ERR_IO, MPI_Comm_dup(comm, &copy));
    FAILS(MPI_ERR_IO, MPI_Comm_free(&comm));
    CHECK(copy == MPI_COMM_NULL && attribute_of(comm, counted) == &deletions[1]);
    outcome = MPI_SUCCESS;
    MPI_Comm_free_keyval(&counted);
    MPI_Comm_free_keyval(&kept);
    MPI_Comm_free_keyval(&dropped);
    CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS && deletions[1] == 2);
}

static void infos(void)
{
    char text[MPI_MAX_INFO_KEY + 1] = "", count[16];
    int length = 3, is_set, keys;
    MPI_Info info, copy;
    return_errors();
    MPI_Info_create(&info);
    MPI_Info_set(info, "first", "old");
    MPI_Info_set(info, "second", " a=b \"c\" ");
    MPI_Info_set(info, "first", "newer");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "first");
    FAILS(MPI_ERR_INFO_NOKEY, MPI_Info_delete(info, "first"));
    MPI_Info_get_nkeys(copy, &keys);
    MPI_Info_get_nthkey(info, 0, text);
    CHECK(keys == 2 && !strcmp(text, "second") && info_holds(copy, "second", " a=b \"c\" "));
    MPI_Info_get_string(copy, "first", &length, text, &is_set);
    CHECK(is_set && length == 6 && !strcmp(text, "ne"));
    memset(text, 'k', MPI_MAX_INFO_KEY);
    FAILS(MPI_ERR_INFO_KEY, MPI_Info_set(info, text, "value"));
    snprintf(count, sizeof count, "%d", ranks);
    CHECK(info_holds(MPI_INFO_ENV, "maxprocs", count));
    MPI_Info_free(&copy);
    MPI_Info_free(&info);
}

static void names_and_hints(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm comm;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "unknown", "true");
    MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Info_free(&info);
    MPI_Comm_get_info(comm, &info);
    CHECK(info_holds(info, "mpi_assert_no_any_tag", "true") && info_holds(info, "unknown", NULL));
    MPI_Info_free(&info);
    MPI_Comm_get_name(comm, name, &length);
    CHECK(length == 0 && !*name);
    MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, &length);
    CHECK(!strcmp(name, "MPI_C_COMPLEX"));
    MPI_Comm_set_name(comm, "mine");
    MPI_Comm_get_name(MPI_Comm_f2c(MPI_Comm_c2f(comm)), name, &length);
    CHECK(length == 4 && !strcmp(name, "mine"));
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"groups", groups},
                                             {"constructors", constructors},
                                             {"isolation", isolation},
                                             {"bridges", bridges},
                                             {"hosts", hosts},
                                             {"attributes", attributes},
                                             {"infos", infos},
                                             {"names_and_hints", names_and_hints},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
