/* The life of requests: waits and tests, cancelling, freeing, and the program's own. */
#include "test/mpi/seeded.h"

#define NEXT ((me + 1) % ranks)
#define PREVIOUS ((me + ranks - 1) % ranks)

enum { REQUESTS = 4 };

/* Messages to oneself, so that the test decides what is complete. */
static void post_all(int values[REQUESTS], MPI_Request requests[REQUESTS])
{
    for (int tag = 0; tag < REQUESTS; tag++)
        MPI_Irecv(&values[tag], 1, MPI_INT, me, tag, WORLD, &requests[tag]);
}

static void satisfy(int tag)
{
    MPI_Ssend(&(int){100 + tag}, 1, MPI_INT, me, tag, WORLD);
}

static void waits(void)
{
    MPI_Request requests[REQUESTS];
    MPI_Status status, statuses[REQUESTS];
    int values[REQUESTS], indices[REQUESTS], index, flag, count;
    post_all(values, requests);
    MPI_Testany(REQUESTS, requests, &index, &flag, &status);
    CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Testsome(REQUESTS, requests, &count, indices, statuses);
    CHECK(count == 0);

    satisfy(2);
    MPI_Testall(REQUESTS, requests, &flag, statuses);
    CHECK(!flag && requests[2] != MPI_REQUEST_NULL);
    MPI_Request_get_status_any(REQUESTS, requests, &index, &flag, &status);
    CHECK(flag && index == 2 && status.MPI_TAG == 2 && requests[2] != MPI_REQUEST_NULL);
    MPI_Waitany(REQUESTS, requests, &index, &status);
    CHECK(index == 2 && values[2] == 102 && requests[2] == MPI_REQUEST_NULL);

    satisfy(3);
    satisfy(0);
    MPI_Request_get_status_some(REQUESTS, requests, &count, indices, statuses);
    CHECK(count == 2 && requests[0] != MPI_REQUEST_NULL);
    MPI_Waitsome(REQUESTS, requests, &count, indices, statuses);
    CHECK(count == 2 && indices[0] + indices[1] == 3 && statuses[1].MPI_TAG == indices[1]);

    satisfy(1);
    MPI_Testall(REQUESTS, requests, &flag, statuses);
    CHECK(flag && statuses[1].MPI_TAG == 1 && statuses[0].MPI_TAG == MPI_ANY_TAG);
    MPI_Waitany(REQUESTS, requests, &index, &status);
    CHECK(index == MPI_UNDEFINED && status.MPI_SOURCE == MPI_ANY_SOURCE);
    MPI_Waitsome(REQUESTS, requests, &count, indices, statuses);
    CHECK(count == MPI_UNDEFINED);
}

static void errors_in_status(void)
{
    MPI_Request requests[REQUESTS];
    MPI_Status statuses[REQUESTS];
    int values[REQUESTS];
    return_errors();
    post_all(values, requests);
    satisfy(0);
    MPI_Ssend((int[]){1, 2}, 2, MPI_INT, me, 1, WORLD);
    satisfy(3);
    FAILS(MPI_ERR_IN_STATUS, MPI_Waitall(REQUESTS, requests, statuses));
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[3].MPI_ERROR == MPI_SUCCESS);
    FAILS(MPI_ERR_TRUNCATE, statuses[1].MPI_ERROR);
    FAILS(MPI_ERR_PENDING, statuses[2].MPI_ERROR);
    satisfy(2);
    CHECK(MPI_Waitall(REQUESTS, requests, statuses) == MPI_SUCCESS && values[2] == 102);
}

static bool ends_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int is_cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    return is_cancelled;
}

/* Either the send is cancelled, or its message arrives. */
static void cancel_send(int count, bool is_synchronous)
{
    int *values = allocate((size_t)count * sizeof *values), is_found, was_cancelled;
    MPI_Request request;
    (is_synchronous ? MPI_Issend : MPI_Isend)(values, count, MPI_INT, NEXT, 1, WORLD, &request);
    const int is_cancelled = ends_cancelled(&request);
    CHECK(is_cancelled || !is_synchronous);
    MPI_Sendrecv(&is_cancelled, 1, MPI_INT, NEXT, 2, &was_cancelled, 1, MPI_INT, PREVIOUS, 2, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Iprobe(PREVIOUS, 1, WORLD, &is_found, MPI_STATUS_IGNORE);
    CHECK(is_found == !was_cancelled);
    if (is_found)
        MPI_Recv(values, count, MPI_INT, PREVIOUS, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    free(values);
}

static void cancelling(void)
{
    MPI_Request request;
    int value = 0;
    MPI_Recv_init(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    MPI_Start(&request);
    CHECK(ends_cancelled(&request));
    MPI_Start(&request);
    satisfy(0);
    CHECK(!ends_cancelled(&request) && value == 100);
    MPI_Request_free(&request);
    for (int count = 1; count <= 1000000; count *= 1000) {
        cancel_send(count, false);
        cancel_send(count, true);
    }
}

/* An operation goes on when its request, its communicator and its datatype are gone. */
static void freeing(void)
{
    enum { COUNT = 100000 };
    int *out = allocate(2 * COUNT * sizeof *out), *in = allocate(COUNT * sizeof *in);
    MPI_Request send, receive;
    MPI_Datatype evens;
    MPI_Comm comm;
    for (int i = 0; i < 2 * COUNT; i++)
        out[i] = i;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    MPI_Isend(out, 1, evens, NEXT, 0, comm, &send);
    MPI_Request_free(&send);
    MPI_Type_free(&evens);
    MPI_Irecv(in, COUNT, MPI_INT, PREVIOUS, 0, comm, &receive);
    MPI_Comm_free(&comm);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        CHECK(in[i] == 2 * i);
    MPI_Barrier(WORLD);
    free(out);
    free(in);
}

struct job {
    int queries, frees, cancels, outcome;
};

static int query_job(void *state, MPI_Status *status)
{
    struct job *job = state;
    job->queries++;
    MPI_Status_set_elements(status, MPI_INT, 7);
    MPI_Status_set_cancelled(status, job->cancels > 0);
    return job->outcome;
}

static int free_job(void *state)
{
    ((struct job *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel_job(void *state, int is_complete)
{
    ((struct job *)state)->cancels += !is_complete;
    return MPI_SUCCESS;
}

static MPI_Request start_job(struct job *job, int outcome)
{
    MPI_Request request;
    *job = (struct job){.outcome = outcome};
    MPI_Grequest_start(query_job, free_job, cancel_job, job, &request);
    return request;
}

static void generalized(void)
{
    struct job job;
    MPI_Status status;
    int flag;
    return_errors();
    MPI_Request request = start_job(&job, MPI_SUCCESS);
    MPI_Cancel(&request);
    MPI_Test(&request, &flag, &status);
    CHECK(!flag && job.cancels == 1 && job.queries == 0);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag && count_in(&status, MPI_INT) == 7 && job.queries == 1 && job.frees == 1);

    request = start_job(&job, MPI_ERR_IO);
    MPI_Grequest_complete(request);
    FAILS(MPI_ERR_IO, MPI_Wait(&request, MPI_STATUS_IGNORE));

    request = start_job(&job, MPI_SUCCESS);
    MPI_Request_free(&(MPI_Request){request});
    CHECK(job.frees == 0);
    MPI_Grequest_complete(request);
    CHECK(job.frees == 1 && job.queries == 0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"waits", waits},     {"errors_in_status", errors_in_status}, {"cancelling", cancelling},
        {"freeing", freeing}, {"generalized", generalized},           {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
