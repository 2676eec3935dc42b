/* `chaos SEED FAULTS [SLOWNESS]` runs a seeded series of steps, and brings on up to three faults of
 * the kinds in FAULTS (faults.h): in MPI_Init, in a step, in a recovery or in MPI_Finalize. A step
 * that fails is repeated by the survivors. Whatever a call reports as a success is checked.
 *
 * Each survivor prints "rank R survived: DIGEST", where the digest covers all that was agreed. */
#include <inttypes.h>
#include <mpi-ext.h>
#include <unistd.h>

#include "test/fault/faults.h"
#include "test/mpi/seeded.h"

enum { STEPS = 8, RANKS_MAX = 16, COUNT_MAX = 120000, POISON = -1 };

static MPI_Comm comm;
static int rank, size, members[RANKS_MAX]; /* of `comm`, with their ranks in WORLD */
static uint64_t seed, digest;
static int salt, count;         /* of this attempt at a step */
static int *in, *out, *exposed; /* of COUNT_MAX each; the last is for windows */
static const char *program;

static unsigned draw(unsigned purpose, unsigned index, unsigned limit)
{
    uint64_t value = (seed << 32 | purpose << 16 | index) * 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return (unsigned)((value ^ value >> 31) % limit);
}

/* Faults */

enum { IN_FINALIZE = STEPS, IN_INIT, IN_RECOVERY };
static const char *faults;
static unsigned slowness;

static void reach(int moment)
{
    static bool is_spent[3];
    for (unsigned i = 0; i <= draw(0, 0, 3); i++) {
        const unsigned drawn = draw(1, i, i == 0 ? IN_RECOVERY : 2 * IN_RECOVERY);
        const enum fault fault = (enum fault)faults[draw(2, i, (unsigned)strlen(faults))];
        if (is_spent[i] || moment != (int)(drawn < IN_RECOVERY ? drawn : IN_RECOVERY) ||
            me != (int)draw(3, i, (unsigned)ranks))
            continue;
        is_spent[i] = true;
        strike_after(fault, slowness * draw(4, i, 100U << draw(5, i, moment == IN_INIT ? 9 : 6)));
    }
}

/* Steps. Each gives its first error. */

static bool is_fault(int error)
{
    const int class = class_of(error);
    if (error && class != MPIX_ERR_PROC_FAILED && class != MPIX_ERR_REVOKED)
        fprintf(stderr, "rank %d got the error class %d\n", me, class);
    CHECK(!error || class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED);
    return error;
}

#define TRY(call)                 \
    do {                          \
        const int tried = (call); \
        if (is_fault(tried))      \
            return tried;         \
    } while (0)

static int datum(int member, int index)
{
    return (members[member] + 1) * 1000 + salt + index % 97;
}

static int total(int index, int first, int stride)
{
    int sum = 0;
    for (int member = first; member < size; member += stride)
        sum += datum(member, index);
    return sum;
}

static int check_sums(int first, int stride)
{
    for (int i = 0; i < count; i++)
        CHECK(out[i] == total(i, first, stride));
    return MPI_SUCCESS;
}

static int check_data_of(int member)
{
    for (int i = 0; i < count; i++)
        CHECK(out[i] == datum(member, i));
    return MPI_SUCCESS;
}

static int complete(MPI_Request *request, bool is_persistent)
{
    int error = is_persistent ? MPI_Start(request) : MPI_SUCCESS;
    if (!error)
        error = MPI_Wait(request, MPI_STATUS_IGNORE);
    CHECK(!is_persistent || MPI_Request_free(request) == MPI_SUCCESS);
    return error;
}

/* A collective, in the form that this attempt has drawn. */
#define TRY_ANY_FORM(name, iname, ...)                                              \
    do {                                                                            \
        MPI_Request request;                                                        \
        const unsigned form = draw(10, (unsigned)salt, 3);                          \
        TRY(form == 0   ? MPI_##name(__VA_ARGS__)                                   \
            : form == 1 ? MPI_##iname(__VA_ARGS__, &request)                        \
                        : MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &request)); \
        TRY(form == 0 ? MPI_SUCCESS : complete(&request, form == 2));               \
    } while (0)

static int allreduce(void)
{
    for (int round = 0; round < 3; round++) {
        TRY_ANY_FORM(Allreduce, Iallreduce, in, out, count, MPI_INT, MPI_SUM, comm);
        check_sums(0, 1);
    }
    return MPI_SUCCESS;
}

static int rooted(void)
{
    for (int root = 0; root < size; root++) {
        TRY_ANY_FORM(Bcast, Ibcast, rank == root ? in : out, count, MPI_INT, root, comm);
        if (rank != root)
            check_data_of(root);
        TRY_ANY_FORM(Reduce, Ireduce, in, out, count, MPI_INT, MPI_SUM, root, comm);
        if (rank == root)
            check_sums(0, 1);
    }
    return MPI_SUCCESS;
}

static int block_length(void)
{
    return count / size + (count < size);
}

/* `out` has a block of each member, which that had at `start`. */
static void check_blocks(int start)
{
    const int each = block_length();
    for (int i = 0; i < each * size; i++)
        CHECK(out[i] == datum(i / each, start + i % each));
}

static int exchange(void)
{
    const int each = block_length();
    TRY_ANY_FORM(Alltoall, Ialltoall, in, each, MPI_INT, out, each, MPI_INT, comm);
    check_blocks(rank * each);
    TRY_ANY_FORM(Allgather, Iallgather, in, each, MPI_INT, out, each, MPI_INT, comm);
    check_blocks(0);
    TRY_ANY_FORM(Reduce_scatter_block, Ireduce_scatter_block, in, out, each, MPI_INT, MPI_SUM,
                 comm);
    for (int i = 0; i < each; i++)
        CHECK(out[i] == total(rank * each + i, 0, 1));
    TRY_ANY_FORM(Barrier, Ibarrier, comm);
    return MPI_SUCCESS;
}

static int vectors(void)
{
    const int each = block_length(), root = salt % size;
    int counts[RANKS_MAX], places[RANKS_MAX];
    for (int member = 0; member < size; member++)
        places[member] = member * (counts[member] = each);
    TRY_ANY_FORM(Alltoallv, Ialltoallv, in, counts, places, MPI_INT, out, counts, places, MPI_INT,
                 comm);
    check_blocks(rank * each);
    TRY_ANY_FORM(Gatherv, Igatherv, in, each, MPI_INT, out, counts, places, MPI_INT, root, comm);
    if (rank == root)
        check_blocks(0);
    TRY_ANY_FORM(Scatterv, Iscatterv, in, counts, places, MPI_INT, out, each, MPI_INT, root, comm);
    for (int i = 0; i < each; i++)
        CHECK(out[i] == datum(root, rank * each + i));
    TRY_ANY_FORM(Allgatherv, Iallgatherv, in, each, MPI_INT, out, counts, places, MPI_INT, comm);
    check_blocks(0);
    return MPI_SUCCESS;
}

static int ring(void)
{
    for (int distance = 1; distance < size; distance++) {
        const int source = (rank + size - distance) % size;
        TRY(MPI_Sendrecv(in, count, MPI_INT, (rank + distance) % size, 0, out, count, MPI_INT,
                         source, 0, comm, MPI_STATUS_IGNORE));
        check_data_of(source);
    }
    return MPI_SUCCESS;
}

static int wildcard(void)
{
    if (rank != salt % size)
        return MPI_Ssend(in, count, MPI_INT, salt % size, 1, comm);
    for (int i = 1; i < size; i++) {
        MPI_Request request;
        MPI_Status status;
        MPI_Irecv(out, count, MPI_INT, MPI_ANY_SOURCE, 1, comm, &request);
        int error = MPI_Wait(&request, &status);
        if (error == MPIX_ERR_PROC_FAILED_PENDING) {
            MPIX_Comm_revoke(comm);
            error = MPI_Wait(&request, &status);
        }
        TRY(error);
        check_data_of(status.MPI_SOURCE);
    }
    return MPI_SUCCESS;
}

/* Whether all ranks of `comm` are without an error. One that has an error first stops the others.
 */
static bool all_agree(int error)
{
    if (is_fault(error))
        MPIX_Comm_revoke(comm);
    int flag = (error == MPI_SUCCESS) | (int)(~0U << 1 & ~(2U << me));
    error = MPIX_Comm_agree(comm, &flag);
    digest = digest * 1000003 + (uint64_t)flag * 2 + is_fault(error);
    for (int member = 0; member < size && !error; member++)
        CHECK(!(flag & 2 << members[member]));
    return !error && (flag & 1);
}

static void discard(MPI_Comm *made, int error)
{
    if (*made != MPI_COMM_NULL && error)
        MPIX_Comm_revoke(*made);
    if (*made != MPI_COMM_NULL)
        MPI_Comm_free(made);
}

static int use_halves(MPI_Comm half, MPI_Comm *inter, MPI_Comm *merged)
{
    TRY(MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, half));
    check_sums(rank % 2, 2);
    TRY(MPI_Intercomm_create(half, 0, comm, 1 - rank % 2, 2, inter));
    TRY(MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, *inter));
    check_sums(1 - rank % 2, 2);
    TRY(MPI_Intercomm_merge(*inter, 0, merged));
    TRY(MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, *merged));
    return check_sums(0, 1);
}

static int communicators(void)
{
    MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL, merged = MPI_COMM_NULL;
    int error = MPIX_ERR_PROC_FAILED;
    if (all_agree(MPI_Comm_split(comm, rank % 2, 0, &half)))
        error = size > 1 ? use_halves(half, &inter, &merged) : MPI_SUCCESS;
    discard(&merged, error);
    discard(&inter, error);
    discard(&half, error);
    return error;
}

static int use_neighbors(MPI_Comm circle)
{
    const int each = count / 2, before = (rank + size - 1) % size, after = (rank + 1) % size;
    for (int round = 0; round < 6; round++) { /* so that a component attaches */
        TRY_ANY_FORM(Neighbor_alltoall, Ineighbor_alltoall, in, each, MPI_INT, out, each, MPI_INT,
                     circle);
        for (int i = 0; i < each; i++)
            CHECK(out[i] == datum(before, each + i) && out[each + i] == datum(after, i));
    }
    return MPI_SUCCESS;
}

static int neighbors(void)
{
    MPI_Comm circle = MPI_COMM_NULL;
    const int error = all_agree(MPI_Cart_create(comm, 1, &size, &(int){1}, 0, &circle))
                          ? use_neighbors(circle)
                          : MPIX_ERR_PROC_FAILED;
    discard(&circle, error);
    return error;
}

static int use_window(MPI_Win window, int *base)
{
    memset(base, 0, (size_t)count * sizeof *base);
    TRY(MPI_Win_fence(0, window));
    TRY(MPI_Accumulate(in, count, MPI_INT, 0, 0, count, MPI_INT, MPI_SUM, window));
    TRY(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    TRY(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
    TRY(MPI_Get(out, count, MPI_INT, 0, 0, count, MPI_INT, window));
    TRY(MPI_Win_unlock(0, window));
    return check_sums(0, 1);
}

static int windows(void)
{
    const MPI_Aint bytes = COUNT_MAX * sizeof(int);
    int *base = exposed;
    MPI_Win window;
    TRY(salt % 2 ? MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, comm, &base, &window)
                 : MPI_Win_create(exposed, bytes, sizeof(int), MPI_INFO_NULL, comm, &window));
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    const int error = use_window(window, base);
    if (error)
        MPIX_Comm_revoke(comm);
    const int later_error = MPI_Win_free(&window);
    return error ? error : later_error;
}

static int use_file(MPI_File file)
{
    const MPI_Offset block = count * (MPI_Offset)sizeof(int);
    TRY(MPI_File_write_at_all(file, rank * block, in, count, MPI_INT, MPI_STATUS_IGNORE));
    TRY(MPI_Barrier(comm));
    TRY(MPI_File_read_at_all(file, (rank + 1) % size * block, out, count, MPI_INT,
                             MPI_STATUS_IGNORE));
    check_data_of((rank + 1) % size);
    return MPI_File_write_shared(file, in, 0, MPI_INT, MPI_STATUS_IGNORE);
}

static int files(void)
{
    char name[32];
    MPI_File file;
    MPI_Info info;
    snprintf(name, sizeof name, "data.%d", salt);
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_write", "enable");
    MPI_Info_set(info, "romio_cb_read", "enable");
    int error = MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
    MPI_Info_free(&info);
    TRY(error);
    if ((error = use_file(file)))
        MPIX_Comm_revoke(comm);
    const int later_error = MPI_File_close(&file);
    return error ? error : later_error;
}

/* On both sides of a spawn. */
static int greet(MPI_Comm inter, bool is_child)
{
    MPI_Comm merged = MPI_COMM_NULL;
    int sum = 0;
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    int error = MPI_Intercomm_merge(inter, is_child, &merged);
    if (!error)
        error = MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, merged);
    CHECK(is_fault(error) || sum == size_of(merged));
    discard(&merged, error);
    discard(&inter, error);
    return error;
}

static int spawn(void)
{
    MPI_Comm inter;
    const int error = MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, size - 1, comm,
                                     &inter, MPI_ERRCODES_IGNORE);
    TRY(error == MPI_ERR_SPAWN ? MPIX_ERR_PROC_FAILED : error); /* the child's host was lost */
    return greet(inter, false);
}

/* The series */

static void adopt(MPI_Comm next)
{
    MPI_Group group, world;
    comm = next;
    rank = rank_in(comm);
    size = size_of(comm);
    MPI_Comm_group(comm, &group);
    MPI_Comm_group(WORLD, &world);
    for (int member = 0; member < size; member++) {
        MPI_Group_translate_ranks(group, 1, &member, world, &members[member]);
        digest = digest * 1000003 + (uint64_t)members[member];
    }
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

static void recover(void)
{
    MPI_Comm smaller;
    MPI_Request request;
    CHECK((salt % 2 ? MPIX_Comm_shrink(comm, &smaller)
                    : MPIX_Comm_ishrink(comm, &smaller, &request) ||
                          MPI_Wait(&request, MPI_STATUS_IGNORE)) == MPI_SUCCESS);
    if (comm != WORLD)
        MPI_Comm_free(&comm);
    adopt(smaller);
}

static bool attempt(unsigned step)
{
    static int (*const kinds[])(void) = {allreduce, rooted,   exchange,      vectors, neighbors,
                                         ring,      wildcard, communicators, windows, files};
    static const int counts[] = {1, 8, 500, 5000, 40000, COUNT_MAX};
    salt++;
    count = counts[draw(6, step, COUNT_OF(counts))];
    for (int i = 0; i < count + RANKS_MAX && i < COUNT_MAX; i++)
        in[i] = datum(rank, i);
    const int error = draw(7, step, 50) == 0 ? spawn() : kinds[draw(8, step, COUNT_OF(kinds))]();
    if (error)
        reach(IN_RECOVERY);

    /* The buffers are ours again, whatever the others are still doing. */
    for (int i = 0; i < count; i++)
        in[i] = out[i] = exposed[i] = POISON;
    const bool is_done = all_agree(error);
    if (!is_done) {
        reach(IN_RECOVERY);
        recover();
    }
    for (int i = 0; i < count; i++)
        CHECK(out[i] == POISON && exposed[i] == POISON);
    return is_done;
}

int main(int argc, char **argv)
{
    const char *own_rank = getenv("OMPI_COMM_WORLD_RANK"),
               *world_size = getenv("OMPI_COMM_WORLD_SIZE");
    MPI_Comm parent;
    program = argv[0];
    if (argc > 2 && own_rank && world_size) {
        seed = strtoull(argv[1], NULL, 10);
        faults = argv[2];
        slowness = argc > 3 ? (unsigned)strtoul(argv[3], NULL, 10) : 1;
        me = (int)strtol(own_rank, NULL, 10);
        ranks = (int)strtol(world_size, NULL, 10);
        reach(IN_INIT);
    }
    MPI_Init_thread(NULL, NULL, draw(9, 0, 4) ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &(int){0});
    return_errors();
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        greet(parent, true);
        return MPI_Finalize();
    }
    CHECK(faults && ranks <= RANKS_MAX);
    /* The other ranks of a host map what MPI_Alloc_mem gives. */
    static int own_memory[3 * COUNT_MAX];
    in = own_memory;
    if (draw(11, 0, 2))
        MPI_Alloc_mem(sizeof own_memory, MPI_INFO_NULL, &in);
    out = in + COUNT_MAX;
    exposed = out + COUNT_MAX;
    adopt(WORLD);
    for (unsigned step = 0; step < STEPS; step++) {
        reach((int)step);
        while (!attempt(step))
            continue;
    }
    if (in != own_memory)
        MPI_Free_mem(in);
    reach(IN_FINALIZE);
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    return printf("rank %d survived: %" PRIx64 "\n", me, digest) < 0;
}
