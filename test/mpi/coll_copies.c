/* Long collectives whose ranks read each other's buffers. Two or three ranks. */
#include "test/mpi/seeded.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    COUNT = 100003,
    CALLS = 24 /* by when the kernel has had its trial, on up to three ranks */
};
enum kind { ALLREDUCE, IN_PLACE, REDUCE, IALLREDUCE, REDUCE_SCATTER, ALLGATHER, ALLTOALL, KINDS };

static long copies, failing_copy = -1;
static float operands[COUNT];

/* In place of the C library's. Only coll/sm reads two pieces at once. */
__attribute__((visibility("default"))) ssize_t
process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                 const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    if (liovcnt == 2 && copies++ == failing_copy) {
        errno = EFAULT;
        return -1;
    }
    return syscall(SYS_process_vm_readv, pid, lvec, liovcnt, rvec, riovcnt, flags);
}

/* Gives a digest of the result, which for sums depends on their order. */
static uint64_t call(enum kind kind, MPI_Comm comm, float *in, float *out)
{
    const int share = COUNT / ranks;
    MPI_Request request = MPI_REQUEST_NULL;
    memcpy(in, operands, sizeof operands);
    if (kind == IN_PLACE)
        memcpy(out, operands, sizeof operands);
    else
        memset(out, 0, sizeof operands);
    if (kind <= IN_PLACE)
        MPI_Allreduce(kind == IN_PLACE ? MPI_IN_PLACE : in, out, COUNT, MPI_FLOAT, MPI_SUM, comm);
    else if (kind == REDUCE)
        MPI_Reduce(in, out, COUNT, MPI_FLOAT, MPI_SUM, 1, comm);
    else if (kind == IALLREDUCE)
        MPI_Iallreduce(in, out, COUNT, MPI_FLOAT, MPI_SUM, comm, &request);
    else if (kind == REDUCE_SCATTER)
        MPI_Reduce_scatter_block(in, out, share, MPI_FLOAT, MPI_SUM, comm);
    else
        (kind == ALLGATHER ? MPI_Allgather : MPI_Alltoall)(in, share, MPI_FLOAT, out, share,
                                                           MPI_FLOAT, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    uint64_t hash = 0;
    for (int i = 0; i < COUNT; i++) {
        uint32_t bits;
        memcpy(&bits, &out[i], sizeof bits);
        hash = (hash ^ bits) * 0x100000001b3U;
    }
    return hash;
}

/* A communicator's first call goes by posts, and later ones must give the same. Gives that. */
static uint64_t repeat(enum kind kind, float *in, float *out)
{
    MPI_Comm comm;
    for (int i = 0; i < COUNT; i++)
        operands[i] = (float)(1 << (i * 7 + me * 5) % 23) / (float)(3 + me + i % 11);
    MPI_Comm_dup(WORLD, &comm);
    CHECK(sum_over(comm, 1) == ranks);
    const uint64_t first = call(kind, comm, in, out);
    for (int i = 1; i < CALLS; i++)
        CHECK(call(kind, comm, in, out) == first);
    MPI_Comm_free(&comm);
    return first;
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle open_counter(const char *name)
{
    int index, count;
    MPI_T_pvar_handle handle;
    CHECK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_start(session, handle);
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_handle counter)
{
    unsigned long long value;
    MPI_T_pvar_read(session, counter, &value);
    return value;
}

static void same_bits(void)
{
    static float in[COUNT], out[COUNT];
    float *mapped;
    int level;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle copied = open_counter("coll_sm_kernel_bytes");
    MPI_T_pvar_handle read = open_counter("coll_sm_mapped_bytes");
    MPI_Alloc_mem(2 * sizeof in, MPI_INFO_NULL, &mapped);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        const unsigned long long by_kernel = value_of(copied);
        const unsigned long long by_mapping = value_of(read);
        const uint64_t expected = repeat(kind, in, out);
        CHECK(value_of(copied) > by_kernel && value_of(read) == by_mapping);
        CHECK(repeat(kind, mapped, mapped + COUNT) == expected);
        CHECK(value_of(read) > by_mapping);
        CHECK(repeat(kind, me == 0 ? mapped : in, out) == expected);
    }
    MPI_Free_mem(mapped);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

/* One rank's first, second or third copy fails. */
static void failing_copies(void)
{
    static float in[COUNT], out[COUNT];
    for (enum kind kind = 0; kind < KINDS; kind++)
        for (int successes = 0; successes < (kind < REDUCE_SCATTER ? 3 : 1); successes++) {
            failing_copy = me == (successes + 1) % ranks ? copies + successes : -1;
            repeat(kind, in, out);
            CHECK(copies > failing_copy);
        }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"same_bits", same_bits}, {"failing_copies", failing_copies}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
