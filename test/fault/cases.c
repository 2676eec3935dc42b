/* `cases NAME` runs one case of fault tolerance. Every rank that survives it prints "ok". */
#include <mpi-ext.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

#define DIED(call) FAILS(MPIX_ERR_PROC_FAILED, call)
#define REVOKED(call) FAILS(MPIX_ERR_REVOKED, call)
#define WORKS(call) CHECK((call) == MPI_SUCCESS)

enum { LONG = 1 << 20 };

static int last; /* the usual victim */
static char *buffer;
static const char *program;

/* It dies once all have come here, which an agreement shows without ever failing for that. */
static void kill_rank(int victim)
{
    MPIX_Comm_agree(WORLD, &(int){0});
    if (me == victim)
        raise(SIGKILL);
}

static int failed_count(MPI_Comm comm)
{
    MPI_Group group;
    int count;
    WORKS(MPIX_Comm_get_failed(comm, &group));
    MPI_Group_size(group, &count);
    MPI_Group_free(&group);
    return count;
}

static void await_failures(MPI_Comm comm, int count)
{
    while (failed_count(comm) < count)
        usleep(1000);
}

static MPI_Comm shrunk(MPI_Comm comm, int size)
{
    MPI_Comm smaller;
    WORKS(MPIX_Comm_shrink(comm, &smaller));
    CHECK(size_of(smaller) == size && sum_over(smaller, 1) == size);
    return smaller;
}

/* Point to point */

static void messages(void)
{
    MPI_Request requests[3];
    int word = 0, flag;
    if (me == 0) {
        MPI_Irecv(&word, 1, MPI_INT, last, 9, WORLD, &requests[0]);
        MPI_Isend(buffer, LONG, MPI_CHAR, last, 9, WORLD, &requests[1]);
        MPI_Issend(&me, 1, MPI_INT, last, 9, WORLD, &requests[2]);
    }
    if (me == last)
        MPI_Send(&(int){7}, 1, MPI_INT, 0, 1, WORLD);
    kill_rank(last);
    for (int i = 0; me == 0 && i < 3; i++) {
        DIED(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
        CHECK(requests[i] == MPI_REQUEST_NULL && failed_count(WORLD) == 1);
    }
    if (me == 0) {
        WORKS(MPI_Recv(&word, 1, MPI_INT, last, 1, WORLD, MPI_STATUS_IGNORE));
        CHECK(word == 7);
    }
    DIED(MPI_Probe(last, 2, WORLD, MPI_STATUS_IGNORE));
    DIED(MPI_Iprobe(last, 2, WORLD, &flag, MPI_STATUS_IGNORE));
    DIED(MPI_Recv(&word, 1, MPI_INT, last, 2, WORLD, MPI_STATUS_IGNORE));
    DIED(MPI_Send(&word, 1, MPI_INT, last, 2, WORLD));
    MPI_Precv_init(&word, 1, 1, MPI_INT, last, 2, WORLD, MPI_INFO_NULL, requests);
    MPI_Start(requests);
    DIED(MPI_Wait(requests, MPI_STATUS_IGNORE));
    MPI_Request_free(requests);

    /* The living still talk, and cancel, when the collectives have ended. */
    MPI_Iallreduce(&me, &word, 1, MPI_INT, MPI_SUM, WORLD, requests);
    DIED(MPI_Wait(requests, MPI_STATUS_IGNORE));
    DIED(MPI_Barrier(WORLD));
    WORKS(MPI_Sendrecv(&me, 1, MPI_INT, (me + 1) % last, 3, &word, 1, MPI_INT,
                       (me + last - 1) % last, 3, WORLD, MPI_STATUS_IGNORE));
    CHECK(word == (me + last - 1) % last);
    MPI_Irecv(&word, 1, MPI_INT, 0, 4, WORLD, requests);
    MPI_Cancel(requests);
    WORKS(MPI_Wait(requests, MPI_STATUS_IGNORE));
}

/* The receive for a long message whose sender died must not get the short one behind it. */
static void order(void)
{
    MPI_Message claimed;
    MPI_Request request;
    if (me == last) {
        MPI_Issend(buffer, LONG, MPI_CHAR, 0, 2, WORLD, &request);
        MPI_Issend(buffer, LONG, MPI_CHAR, 0, 1, WORLD, &request);
        MPI_Send("x", 1, MPI_CHAR, 0, 1, WORLD);
    }
    if (me == 0)
        MPI_Mprobe(last, 2, WORLD, &claimed, MPI_STATUS_IGNORE);
    kill_rank(last);
    await_failures(WORLD, 1);
    if (me != 0)
        return;
    DIED(MPI_Mrecv(buffer, LONG, MPI_CHAR, &claimed, MPI_STATUS_IGNORE));
    DIED(MPI_Recv(buffer, LONG, MPI_CHAR, last, 1, WORLD, MPI_STATUS_IGNORE));
    WORKS(MPI_Recv(buffer, LONG, MPI_CHAR, last, 1, WORLD, MPI_STATUS_IGNORE));
    CHECK(*buffer == 'x');
}

static void wildcards(void)
{
    MPI_Request early, late, freed;
    MPI_Status status;
    MPI_Group group;
    int word = 0, other, flag, count;
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &early);
    kill_rank(last);
    DIED(MPI_Recv(&other, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, &status));
    DIED(MPI_Probe(MPI_ANY_SOURCE, 2, WORLD, &status));
    DIED(MPI_Sendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 2, &other, 1, MPI_INT, MPI_ANY_SOURCE, 2,
                      WORLD, &status));
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, MPI_Wait(&early, &status));
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, MPI_Test(&early, &flag, &status));
    CHECK(!flag);
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, MPI_Waitany(1, &early, &count, &status));
    FAILS(MPI_ERR_IN_STATUS, MPI_Testall(1, &early, &flag, &status));
    CHECK(!flag && status.MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING && early != MPI_REQUEST_NULL);

    MPI_Irecv(&other, 1, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &late);
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, MPI_Wait(&late, &status));
    MPI_Cancel(&late);
    WORKS(MPI_Wait(&late, &status));
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
    MPI_Irecv(&other, 1, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, &freed);
    MPI_Request_free(&freed);
    WORKS(MPI_Ssend(&me, 1, MPI_INT, me, 4, WORLD));

    MPIX_Comm_failure_get_acked(WORLD, &group);
    CHECK(group == MPI_GROUP_EMPTY);
    FAILS(MPI_ERR_ARG, MPIX_Comm_ack_failed(WORLD, -1, &count));
    MPIX_Comm_ack_failed(WORLD, ranks, &count);
    CHECK(count == 1);
    WORKS(MPI_Test(&early, &flag, &status));
    WORKS(MPIX_Comm_agree(WORLD, &flag));
    MPI_Send(&me, 1, MPI_INT, (me + 1) % last, 1, WORLD);
    WORKS(MPI_Wait(&early, &status));
    CHECK(word == (me + last - 1) % last && status.MPI_SOURCE == word);
}

/* Collectives */

static int run_collective(MPI_Comm comm, int kind, int count)
{
    char *in = buffer, *out = buffer + LONG / 2;
    MPI_Request request;
    MPI_Comm made;
    switch (kind) {
    case 0:
        return MPI_Barrier(comm);
    case 1:
        return MPI_Allreduce(in, out, count, MPI_SIGNED_CHAR, MPI_SUM, comm);
    case 2:
        return MPI_Bcast(in, count, MPI_CHAR, last, comm);
    case 3:
        return MPI_Allgather(in, count, MPI_CHAR, out, count, MPI_CHAR, comm);
    case 4:
        return MPI_Alltoall(in, count, MPI_CHAR, out, count, MPI_CHAR, comm);
    case 5:
        return MPI_Scatter(in, count, MPI_CHAR, out, count, MPI_CHAR, last, comm);
    case 6:
        return MPI_Reduce_scatter_block(in, out, count, MPI_SIGNED_CHAR, MPI_SUM, comm);
    case 7:
        MPI_Iallreduce(in, out, count, MPI_SIGNED_CHAR, MPI_SUM, comm, &request);
        return MPI_Wait(&request, MPI_STATUS_IGNORE);
    case 8:
        return MPI_Comm_dup(comm, &made);
    default:
        return MPI_Comm_split(comm, 0, 0, &made);
    }
}

/* Each needs the victim's data on all ranks, and nobody revokes. */
static void collectives(void)
{
    enum { KINDS = 10 };
    MPI_Comm comms[2 * KINDS], others;
    MPI_Comm_split(WORLD, me == last, 0, &others);
    for (int i = 0; i < 2 * KINDS; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        for (int call = 0; call < 3 * (i % 3); call++) /* so that components attach to most */
            CHECK(sum_over(comms[i], 1) == ranks);
    }
    kill_rank(last);
    for (int i = 0; i < 2 * KINDS; i++) {
        DIED(run_collective(comms[i], i % KINDS, i < KINDS ? 8 : 40000));
        DIED(MPI_Barrier(comms[i]));
        WORKS(MPI_Comm_free(&comms[i]));
    }
    CHECK(sum_over(others, 1) == last && failed_count(others) == 0);

    MPI_Group group;
    MPI_Comm again;
    MPI_Comm_group(others, &group);
    WORKS(MPI_Comm_create_group(WORLD, group, 0, &again));
    CHECK(sum_over(again, 1) == last);
}

static MPI_Comm connect_halves(int *error)
{
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, me % 2, 0, &half);
    if (error)
        kill_rank(last);
    const int result = MPI_Intercomm_create(half, 0, WORLD, 1 - me % 2, 0, &inter);
    if (error)
        *error = result;
    return inter;
}

static void making_an_intercommunicator(void)
{
    int error;
    connect_halves(&error);
    DIED(error);
}

static void intercommunicator(void)
{
    MPI_Comm inter = connect_halves(NULL), smaller, merged;
    int flag = me % 2 ? 6 : 3, remote;
    kill_rank(last);
    DIED(MPI_Intercomm_merge(inter, 0, &merged));
    DIED(MPIX_Comm_agree(inter, &flag));
    CHECK(flag == (me % 2 ? 3 : 6));
    WORKS(MPIX_Comm_shrink(inter, &smaller));
    MPI_Comm_remote_size(smaller, &remote);
    CHECK(size_of(smaller) + remote == last && sum_over(smaller, 1) == remote);
    WORKS(MPI_Intercomm_merge(smaller, 0, &merged));
    CHECK(sum_over(merged, 1) == last);
}

static void empty_side(void)
{
    MPI_Comm inter = connect_halves(NULL), smaller;
    MPI_Request request;
    kill_rank(1);
    DIED(MPIX_Comm_shrink(inter, &smaller));
    CHECK(smaller == MPI_COMM_NULL);
    WORKS(MPIX_Comm_ishrink(inter, &smaller, &request));
    DIED(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

/* Recovery */

static void revoking(void)
{
    MPI_Comm comm, half;
    MPI_Request request;
    MPI_Win window;
    int flag = 1;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_split(WORLD, me % 2, 0, &half);
    MPI_Win_create(buffer, 8, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Issend(buffer, LONG, MPI_CHAR, (me + 1) % ranks, 1, comm, &request);
    MPI_Barrier(WORLD);
    if (me == 1) {
        MPIX_Comm_revoke(half);
        MPIX_Comm_revoke(comm);
    }
    REVOKED(me == 0 ? MPI_Win_fence(0, window)
                    : MPI_Recv(&flag, 1, MPI_INT, MPI_ANY_SOURCE, 2, comm, MPI_STATUS_IGNORE));
    REVOKED(MPI_Wait(&request, MPI_STATUS_IGNORE));
    REVOKED(MPI_Barrier(comm));
    REVOKED(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm));
    REVOKED(MPI_Iprobe(0, 0, comm, &flag, MPI_STATUS_IGNORE));
    REVOKED(MPI_Win_free(&window));
    MPIX_Comm_is_revoked(half, &flag);
    CHECK(flag == me % 2 && sum_over(WORLD, 1) == ranks);
    shrunk(comm, ranks);
    WORKS(MPI_Comm_disconnect(&comm));

    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPIX_Comm_revoke(comm);
    REVOKED(MPI_Barrier(comm));

    /* Only rank 0 joins, so its copy is never made. */
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &comm);
    if (me == 0)
        WORKS(MPI_Comm_idup(comm, &copy, &request));
    MPI_Barrier(WORLD);
    if (me == 0) {
        MPIX_Comm_revoke(comm);
        REVOKED(MPI_Wait(&request, MPI_STATUS_IGNORE));
        WORKS(MPI_Comm_free(&copy));
    }
}

/* Before some ranks have left MPI_Init. */
static void revoking_at_once(void)
{
    if (me == 0)
        MPIX_Comm_revoke(WORLD);
    REVOKED(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
    shrunk(WORLD, ranks);
}

static void agreeing(void)
{
    int flags[3] = {~(1 << me), ~(1 << me), ~0};
    MPI_Request requests[3];
    MPI_Comm smaller;
    kill_rank(0);
    DIED(MPIX_Comm_agree(WORLD, &flags[0]));
    CHECK(flags[0] == (-(1 << ranks) | 1) && failed_count(WORLD) == 1);
    if (me > 1)
        MPIX_Comm_failure_ack(WORLD);
    DIED(MPIX_Comm_agree(WORLD, &flags[2]));
    MPIX_Comm_failure_ack(WORLD);
    MPIX_Comm_iagree(WORLD, &flags[1], &requests[0]);
    MPIX_Comm_ishrink(WORLD, &smaller, &requests[1]);
    MPIX_Comm_iagree(WORLD, &flags[2], &requests[2]);
    WORKS(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
    CHECK(flags[1] == flags[0] && flags[2] == ~0);
    CHECK(rank_in(smaller) == me - 1 && sum_over(smaller, 1) == last);
}

/* Blocking shrinks in these orders would wait for each other. */
static void overlapping_shrinks(void)
{
    MPI_Comm comms[2], smaller[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    kill_rank(last);
    for (int i = 0; i < 2; i++)
        MPIX_Comm_ishrink(comms[(i + me) % 2], &smaller[(i + me) % 2], &requests[i]);
    WORKS(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK(sum_over(smaller[0], 1) == last && sum_over(smaller[1], 2) == 2 * last);
}

static void one_by_one(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    for (int size = ranks; size > 1; size--) {
        MPIX_Comm_agree(comm, &(int){0});
        if (rank_in(comm) == size % 2)
            raise(SIGKILL);
        MPI_Comm smaller = shrunk(comm, size - 1);
        MPI_Comm_free(&comm);
        comm = smaller;
    }
}

static size_t resident_bytes(void)
{
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*s %zu", &pages) == 1); /* NOLINT(cert-err34-c) */
    fclose(file);
    return pages * (size_t)sysconf(_SC_PAGESIZE);
}

/* What an agreement keeps beyond MPI_Comm_free is some 400 bytes. */
static void churn(void)
{
    size_t before = 0;
    for (int round = 0; round < 4000; round++) {
        MPI_Comm comm;
        before = round == 1000 ? resident_bytes() : before;
        WORKS(MPIX_Comm_shrink(WORLD, &comm));
        WORKS(MPIX_Comm_agree(comm, &(int){0}));
        MPI_Comm_free(&comm);
    }
    CHECK(resident_bytes() < before + 500000);
}

/* Windows and files */

static void lock_of_the_dead(void)
{
    MPI_Win windows[2];
    void *base;
    MPI_Win_allocate(LONG / 2, 1, MPI_INFO_NULL, WORLD, &base, &windows[0]);
    MPI_Win_create(buffer + LONG / 2, LONG / 2, 1, MPI_INFO_NULL, WORLD, &windows[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Win_set_errhandler(windows[i], MPI_ERRORS_RETURN);
        if (me == last)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, windows[i]);
    }
    kill_rank(last);
    for (int i = 0; i < 2; i++) {
        /* Over a network, a shared lock is put off until it is needed. */
        int error = MPI_Win_lock(me % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, windows[i]);
        if (!error && me % 2) {
            error = MPI_Get(buffer, LONG / 2, MPI_CHAR, 0, 0, LONG / 2, MPI_CHAR, windows[i]);
            DIED(error ? error : MPI_Win_flush(0, windows[i]));
        } else {
            DIED(error);
            DIED(MPI_Win_fence(0, windows[i]));
        }
        DIED(MPI_Win_free(&windows[i]));
        CHECK(windows[i] == MPI_WIN_NULL);
    }
}

/* The victim crashes in the middle of an accumulate, which holds the target's guard. */
static void crash_in_accumulate(void)
{
    enum { COUNT = 2048 };
    MPI_Win window;
    void *base;
    MPI_Win_allocate(COUNT * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, window);
    MPI_Barrier(WORLD);
    if (me == last)
        MPI_Accumulate(
            mmap(NULL, COUNT * sizeof(int), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), COUNT,
            MPI_INT, 0, 0, COUNT, MPI_INT, MPI_SUM, window);
    int error = MPI_SUCCESS;
    while (!error &&
           !(error = MPI_Accumulate(buffer, COUNT, MPI_INT, 0, 0, COUNT, MPI_INT, MPI_SUM, window)))
        error = MPI_Win_flush(0, window);
    DIED(error);
    DIED(MPI_Win_free(&window));
}

/* Rank 1 goes on putting when rank 0 has taken its memory back. */
static void freed_window(void)
{
    enum { BYTES = 1 << 16 };
    char *parts[2] = {buffer};
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &parts[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Comm comm;
        MPI_Win window;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Win_create(parts[i], BYTES, 1, MPI_INFO_NULL, comm, &window);
        MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
        MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
        memset(parts[i], me, BYTES);
        MPI_Barrier(WORLD);
        if (me == 0) {
            while (parts[i][0] == 0)
                MPI_Win_sync(window);
            MPIX_Comm_revoke(comm);
            REVOKED(MPI_Win_free(&window));
            memset(parts[i], 0, BYTES);
        }
        for (int turn = 0; turn < 2; turn++) { /* before rank 1 has heard, and afterwards */
            int error = MPI_SUCCESS;
            while (me == 1 && !error) {
                MPI_Put(parts[i], BYTES, MPI_CHAR, 0, 0, BYTES, MPI_CHAR, window);
                error = MPI_Win_flush(0, window);
            }
            MPI_Barrier(WORLD);
            CHECK(me == 0 ? !memchr(parts[i], 1, BYTES) : class_of(error) == MPIX_ERR_REVOKED);
        }
    }
}

static void files(void)
{
    MPI_File file;
    WORKS(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    kill_rank(0);
    DIED(MPI_File_write_at_all(file, me, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    DIED(MPI_File_write_ordered(file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    DIED(MPI_File_write_shared(file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    DIED(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    DIED(MPI_File_open(WORLD, "data", MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    WORKS(MPI_File_open(shrunk(WORLD, last), "data", MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    WORKS(MPI_File_write_ordered(file, "y", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    WORKS(MPI_File_close(&file));
}

/* The job */

static void *receive_from_victim(void *unused)
{
    DIED(MPI_Recv(NULL, 0, MPI_INT, last, 0, WORLD, MPI_STATUS_IGNORE));
    return unused;
}

static void threads(void)
{
    pthread_t others[3];
    for (int i = 0; i < COUNT_OF(others); i++)
        pthread_create(&others[i], NULL, receive_from_victim, NULL);
    kill_rank(last);
    shrunk(WORLD, last);
    for (int i = 0; i < COUNT_OF(others); i++)
        pthread_join(others[i], NULL);
}

static void before_init(void)
{
    DIED(MPI_Ssend(NULL, 0, MPI_INT, 1, 0, WORLD));
    shrunk(WORLD, last);
}

/* The others are in MPI_Finalize by then, one of them with a send that is never received. */
static void during_finalize(void)
{
    MPI_Request request;
    if (me == 0) {
        MPI_Issend(buffer, LONG, MPI_CHAR, last, 0, WORLD, &request);
        MPI_Request_free(&request);
    }
    if (me == last) {
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        exit(0);
    }
}

static void everybody_dies(void)
{
    MPI_Barrier(WORLD);
    raise(SIGKILL);
}

static void fatal_by_default(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    kill_rank(last);
    MPI_Barrier(WORLD);
}

static void attribute(void)
{
    int *is_tolerant, is_set;
    MPI_Comm_get_attr(WORLD, MPIX_FT, &is_tolerant, &is_set);
    CHECK(is_set);
    printf("tolerant: %d\n", *is_tolerant);
}

/* The child leaves in good order, which is a failure only to a call that needs it. */
static void departed_child(void)
{
    MPI_Comm inter;
    MPI_Comm_get_parent(&inter);
    if (inter != MPI_COMM_NULL)
        return;
    WORKS(MPI_Comm_spawn(program, (char *[]){"departed_child", NULL}, 1, MPI_INFO_NULL, 0, WORLD,
                         &inter, MPI_ERRCODES_IGNORE));
    DIED(MPIX_Comm_agree(inter, &(int){0}));
    CHECK(failed_count(inter) == 1 && sum_over(WORLD, 1) == ranks);
}

/* The child kills its parent before it starts MPI, and ignores mpirun's request to end. */
static void orphan(void)
{
    static char script[] = "trap '' TERM; kill -KILL $0; "
                           "while kill -0 $0 2>/dev/null; do sleep 0.01; done; exec \"$1\" orphan";
    char parent[16];
    snprintf(parent, sizeof parent, "%d", (int)getpid());
    MPIX_Comm_agree(WORLD, &(int){0});
    if (me == last)
        MPI_Comm_spawn("sh", (char *[]){"-c", script, parent, (char *)program, NULL}, 1,
                       MPI_INFO_NULL, 0, MPI_COMM_SELF, &(MPI_Comm){0}, MPI_ERRCODES_IGNORE);
    await_failures(WORLD, 1);
}

/* For the tests that act from outside: "ready RANK PID PARENT", and then a wait for the file "go".
 */
static void stand_by(void)
{
    MPI_Barrier(WORLD);
    printf("ready %d %d %d\n", me, (int)getpid(), (int)getppid());
    fflush(stdout);
    while (access("go", F_OK) != 0)
        usleep(5000);
}

static void survive(void)
{
    stand_by();
    MPI_Comm smaller;
    if (MPI_Alltoall(buffer, 1, MPI_CHAR, buffer + ranks, 1, MPI_CHAR, WORLD) != MPI_SUCCESS)
        MPIX_Comm_revoke(WORLD);
    WORKS(MPIX_Comm_shrink(WORLD, &smaller));
    printf("survivors: %d\n", sum_over(smaller, 1));
}

/* Lines that cross the tree while it breaks. */
static void chatter(void)
{
    stand_by();
    for (int line = 0; line < 2000; line++)
        printf("line %d %d\n", me, line);
    fflush(stdout);
    printf("survivors: %d\n", size_of(shrunk(WORLD, last)));
}

/* Rank 1 is stopped, and rank 2 has freed the communicator. */
static void revoking_past_the_absent(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    if (me == 2)
        MPI_Comm_free(&comm);
    stand_by();
    if (me == 0)
        MPIX_Comm_revoke(comm);
    if (me != 2)
        REVOKED(MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE));
    printf("revoked\n");
}

/* The last rank runs on when it has been declared dead, and keeps sending and putting. */
static void zombie(void)
{
    static volatile int cell;
    MPI_Win window;
    MPI_Win_create((void *)&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, window);
    if (me == last) {
        MPI_Put(&(int){0}, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_flush(0, window);
    }
    stand_by();
    if (me == last) {
        MPI_Request request;
        for (int rank = 0; rank < last; rank++) {
            MPI_Isend(&me, 1, MPI_INT, rank, 0, WORLD, &request);
            MPI_Put(&me, 1, MPI_INT, rank, 0, 1, MPI_INT, window);
        }
        fclose(fopen("tried", "w"));
        MPI_Win_flush_all(window);
        MPIX_Comm_agree(WORLD, &(int){0});
        fclose(fopen("rejoined", "w"));
        return;
    }
    await_failures(WORLD, 1);
    MPIX_Comm_failure_ack(WORLD);
    printf("knows\n");
    fflush(stdout);
    for (int flag; access("end", F_OK) != 0; usleep(5000)) {
        WORKS(MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, MPI_STATUS_IGNORE));
        CHECK(!flag && cell == 0);
    }
    shrunk(WORLD, last);
}

int main(int argc, char **argv)
{
#define CASE(name)  \
    {               \
#name, name \
    }
    static const struct test_case cases[] = {CASE(messages),
                                             CASE(order),
                                             CASE(wildcards),
                                             CASE(collectives),
                                             CASE(making_an_intercommunicator),
                                             CASE(intercommunicator),
                                             CASE(empty_side),
                                             CASE(revoking),
                                             CASE(revoking_at_once),
                                             CASE(agreeing),
                                             CASE(overlapping_shrinks),
                                             CASE(one_by_one),
                                             CASE(churn),
                                             CASE(lock_of_the_dead),
                                             CASE(crash_in_accumulate),
                                             CASE(freed_window),
                                             CASE(files),
                                             CASE(threads),
                                             CASE(before_init),
                                             CASE(during_finalize),
                                             CASE(everybody_dies),
                                             CASE(fatal_by_default),
                                             CASE(attribute),
                                             CASE(departed_child),
                                             CASE(orphan),
                                             CASE(survive),
                                             CASE(chatter),
                                             CASE(revoking_past_the_absent),
                                             CASE(zombie),
                                             {0}};
    const struct test_case *chosen = case_named(cases, argc == 2 ? argv[1] : "");
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    if (chosen->run == before_init && rank && strcmp(rank, "1") == 0)
        return 3;
    program = argv[0];
    MPI_Init_thread(NULL, NULL, chosen->run == threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &(int){0});
    me = rank_in(WORLD);
    ranks = size_of(WORLD);
    last = ranks - 1;
    buffer = allocate(LONG);
    return_errors();
    chosen->run();
    fflush(stdout);
    WORKS(MPI_Finalize());
    return puts("ok") < 0;
}
