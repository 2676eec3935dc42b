/* Messages: their bytes, their order, and every way to send and to find one. Two ranks or more. */
#include "test/mpi/seeded.h"

#include <limits.h>

#define NEXT ((me + 1) % ranks)
#define PREVIOUS ((me + ranks - 1) % ranks)

enum { LONG = 300000 }; /* ints: more than any transport sends unasked */

static int value_at(int sender, int index)
{
    return sender * 1000003 + index * 7 + 1;
}

/* `count` values at every `stride`th place, zeros between them, and one zero after them. */
static int *values_of(int sender, int count, int stride)
{
    int *values = allocate(((size_t)count * (size_t)stride + 1) * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i * stride] = value_at(sender, i);
    return values;
}

static int *room_for(int count)
{
    return allocate(((size_t)count + 1) * sizeof(int));
}

/* Frees `values`. */
static void expect_values(int *values, int sender, int count, int stride)
{
    int *expected = values_of(sender, count, stride);
    CHECK(memcmp(values, expected, ((size_t)count * (size_t)stride + 1) * sizeof(int)) == 0);
    free(expected);
    free(values);
}

static MPI_Datatype spaced_int(int stride)
{
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &type);
    MPI_Type_commit(&type);
    return type;
}

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

enum { MODES = 4, FORMS = 3 };

/* Frees the type as early as the standard allows. */
static void send_somehow(int way, const int *values, int count, MPI_Datatype type)
{
    static blocking_send *const blocking[MODES] = {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend};
    static request_send *const others[] = {MPI_Isend,      MPI_Issend,    MPI_Irsend,
                                           MPI_Ibsend,     MPI_Send_init, MPI_Ssend_init,
                                           MPI_Rsend_init, MPI_Bsend_init};
    MPI_Request request = MPI_REQUEST_NULL;
    if (way < MODES)
        blocking[way](values, count, type, NEXT, way, WORLD);
    else
        others[way - MODES](values, count, type, NEXT, way, WORLD, &request);
    MPI_Type_free(&type);
    if (way >= 2 * MODES)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK((request != MPI_REQUEST_NULL) == (way >= 2 * MODES));
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
}

static void pass_on(int way, int count, int send_stride, int receive_stride)
{
    MPI_Request receive;
    MPI_Status status;
    MPI_Datatype type = spaced_int(receive_stride);
    int *out = values_of(me, count, send_stride), *in = room_for(count * receive_stride);
    MPI_Irecv(in, count + 1, type, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receive);
    MPI_Type_free(&type);
    MPI_Barrier(WORLD);
    send_somehow(way, out, count, spaced_int(send_stride));
    free(out);
    MPI_Wait(&receive, &status);
    CHECK(status.MPI_SOURCE == PREVIOUS && status.MPI_TAG == way);
    CHECK(count_in(&status, MPI_INT) == count);
    expect_values(in, PREVIOUS, count, receive_stride);
}

static void modes(void)
{
    static const int counts[] = {0, 1, 13, 1000, 9000, LONG};
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int way = 0; way < MODES * FORMS; way++)
        for (int i = 0; i < COUNT_OF(counts); i++)
            pass_on(way, counts[i], 1 + random_below(2), 1 + random_below(3));
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
}

/* Every threshold of a transport lies at or near a power of two. */
static void lengths(void)
{
    enum { MOST = (1 << 20) + 64 };
    static const int offsets[] = {-17, -16, -1, 0, 1};
    unsigned char *out = allocate(MOST), *in = allocate(MOST);
    for (int i = 0; i < MOST; i++)
        out[i] = (unsigned char)(1 + i % 251);
    for (int power = 1; power < MOST; power *= 2) {
        for (int i = 0; i < COUNT_OF(offsets); i++) {
            const int length = abs(power + offsets[i]), skew = random_below(8);
            MPI_Status status;
            memset(in, 0, (size_t)length + 2);
            MPI_Sendrecv(out + skew, length, MPI_BYTE, NEXT, INT_MAX, in + 1, MOST - 1, MPI_BYTE,
                         PREVIOUS, INT_MAX, WORLD, &status);
            CHECK(count_in(&status, MPI_BYTE) == length && status.MPI_TAG == INT_MAX);
            CHECK(!in[0] && !memcmp(in + 1, out + skew, (size_t)length) && !in[length + 1]);
        }
    }
    free(out);
    free(in);
}

enum { MESSAGES = 200, TAGS = 4 };

/* The standard's rule, slowly: each receive gets the first message that is left and fits it. */
static void plan_matches(int tags[MESSAGES], int wanted[MESSAGES], int matches[MESSAGES])
{
    bool is_taken[MESSAGES] = {false};
    for (int i = 0; i < MESSAGES; i++)
        tags[i] = random_below(TAGS);
    for (int i = 0; i < MESSAGES; i++) {
        int some = random_below(MESSAGES), first = 0;
        while (is_taken[some])
            some = (some + 1) % MESSAGES;
        wanted[i] = random_below(3) ? tags[some] : MPI_ANY_TAG;
        while (is_taken[first] || (wanted[i] != MPI_ANY_TAG && tags[first] != wanted[i]))
            first++;
        is_taken[first] = true;
        matches[i] = first;
    }
}

/* `early` receives are posted before any message is sent, and the rest after all are. */
static void match_in_order(int early)
{
    int tags[MESSAGES], wanted[MESSAGES], matches[MESSAGES], counts[MESSAGES];
    int *out[MESSAGES], *in[MESSAGES];
    MPI_Request sends[MESSAGES], receives[MESSAGES];
    plan_matches(tags, wanted, matches);
    for (int i = 0; i < MESSAGES; i++)
        counts[i] = random_below(20) ? 1 + random_below(20) : 40000;
    for (int i = 0; i < MESSAGES; i++) {
        if (i == early) {
            MPI_Barrier(WORLD);
            for (int j = 0; j < MESSAGES; j++) {
                out[j] = values_of(j, counts[j], 1);
                MPI_Isend(out[j], counts[j], MPI_INT, NEXT, tags[j], WORLD, &sends[j]);
            }
            MPI_Barrier(WORLD);
        }
        in[i] = room_for(counts[matches[i]]);
        MPI_Irecv(in[i], counts[matches[i]], MPI_INT, random_below(2) ? PREVIOUS : MPI_ANY_SOURCE,
                  wanted[i], WORLD, &receives[i]);
    }
    MPI_Waitall(MESSAGES, receives, MPI_STATUSES_IGNORE);
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) {
        expect_values(in[i], matches[i], counts[matches[i]], 1);
        free(out[i]);
    }
}

static void order(void)
{
    match_in_order(0);
    match_in_order(MESSAGES / 2);
    match_in_order(MESSAGES - 1);
}

/* An empty message needs no datatype. */
static void synchronous(void)
{
    MPI_Request send;
    int is_done;
    MPI_Issend(NULL, 0, MPI_DATATYPE_NULL, NEXT, 0, WORLD, &send);
    MPI_Probe(PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Test(&send, &is_done, MPI_STATUS_IGNORE);
    CHECK(!is_done);
    MPI_Barrier(WORLD);
    MPI_Recv(NULL, 0, MPI_DATATYPE_NULL, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void probe_pair(int count)
{
    int *first = values_of(1, count, 1), *second = values_of(2, count + 1, 1), is_found;
    MPI_Request requests[3];
    MPI_Message claimed;
    MPI_Status status;
    MPI_Isend(first, count, MPI_INT, NEXT, 5, WORLD, &requests[0]);
    MPI_Isend(second, count + 1, MPI_INT, NEXT, 5, WORLD, &requests[1]);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    CHECK(status.MPI_SOURCE == PREVIOUS && status.MPI_TAG == 5);
    CHECK(count_in(&status, MPI_INT) == count);
    MPI_Iprobe(PREVIOUS, 6, WORLD, &is_found, &status);
    CHECK(!is_found);
    MPI_Mprobe(PREVIOUS, 5, WORLD, &claimed, &status);
    CHECK(count_in(&status, MPI_INT) == count);

    int *in = room_for(count + 1);
    MPI_Recv(in, count + 1, MPI_INT, PREVIOUS, 5, WORLD, MPI_STATUS_IGNORE);
    expect_values(in, 2, count + 1, 1);
    in = room_for(count);
    MPI_Imrecv(in, count, MPI_INT, &claimed, &requests[2]);
    CHECK(claimed == MPI_MESSAGE_NULL);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    expect_values(in, 1, count, 1);
    free(first);
    free(second);
}

static void probes(void)
{
    probe_pair(3);
    probe_pair(LONG);
}

static void expect_nobody(const MPI_Status *status)
{
    CHECK(status->MPI_SOURCE == MPI_PROC_NULL && status->MPI_TAG == MPI_ANY_TAG);
    CHECK(count_in(status, MPI_INT) == 0);
}

static void nobody(void)
{
    MPI_Status statuses[4] = {0};
    MPI_Message message;
    MPI_Request request;
    int value = 9, is_found;
    MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Bsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &statuses[0]);
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Wait(&request, &statuses[1]);
    MPI_Improbe(MPI_PROC_NULL, 0, WORLD, &is_found, &message, &statuses[2]);
    CHECK(is_found && message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &statuses[3]);
    for (int i = 0; i < COUNT_OF(statuses); i++)
        expect_nobody(&statuses[i]);
    CHECK(value == 9);
}

static void exchanges(void)
{
    MPI_Datatype spaced = spaced_int(2);
    for (int count = 3; count <= LONG; count *= 300) {
        MPI_Request request;
        MPI_Status status;
        int *values = values_of(me, count, 2), *in = room_for(count);
        MPI_Sendrecv_replace(values, count, spaced, NEXT, 1, PREVIOUS, 1, WORLD, &status);
        CHECK(values[0] == value_at(PREVIOUS, 0) && count_in(&status, spaced) == count);
        MPI_Isendrecv_replace(values, count, spaced, PREVIOUS, 2, NEXT, 2, WORLD, &request);
        MPI_Wait(&request, &status);
        CHECK(status.MPI_SOURCE == NEXT && status.MPI_TAG == 2);
        MPI_Isendrecv(values, count, spaced, me, 3, in, count, MPI_INT, me, 3, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_values(values, me, count, 2);
        expect_values(in, me, count, 1);
    }
    MPI_Type_free(&spaced);
}

/* What fits arrives, nothing beyond it is written, and the next message is whole. */
static void truncation(void)
{
    return_errors();
    for (int count = 3; count <= LONG; count *= 10) {
        int *out = values_of(me, count, 1), *in = room_for(count);
        FAILS(MPI_ERR_TRUNCATE, MPI_Sendrecv(out, count, MPI_INT, NEXT, 0, in, count / 2, MPI_INT,
                                             PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE));
        expect_values(in, PREVIOUS, count / 2, 1);
        FAILS(MPI_ERR_TRUNCATE, MPI_Sendrecv(out, count, MPI_INT, NEXT, 0, NULL, 0, MPI_INT,
                                             PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE));
        free(out);
    }
}

static void buffers(void)
{
    const int size = LONG * (int)sizeof(int) + MPI_BSEND_OVERHEAD;
    int *out = values_of(me, LONG, 1), *in = room_for(LONG), detached_size;
    void *space = allocate((size_t)size), *detached;
    MPI_Request flush;
    MPI_Comm comm;
    return_errors();
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_attach_buffer(comm, space, size);
    FAILS(MPI_ERR_BUFFER, MPI_Comm_attach_buffer(comm, space, size));
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(out, 1, MPI_INT, NEXT, 0, WORLD));
    CHECK(MPI_Bsend(out, LONG, MPI_INT, NEXT, 0, comm) == MPI_SUCCESS);
    memset(out, 0, LONG * sizeof *out);
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(out, LONG, MPI_INT, NEXT, 0, comm));
    MPI_Comm_iflush_buffer(comm, &flush);
    MPI_Barrier(WORLD);
    MPI_Recv(in, LONG, MPI_INT, PREVIOUS, 0, comm, MPI_STATUS_IGNORE);
    CHECK(MPI_Wait(&flush, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    expect_values(in, PREVIOUS, LONG, 1);
    CHECK(MPI_Bsend(out, LONG, MPI_INT, NEXT, 0, comm) == MPI_SUCCESS);
    MPI_Recv(out, LONG, MPI_INT, PREVIOUS, 0, comm, MPI_STATUS_IGNORE);
    MPI_Comm_detach_buffer(comm, &detached, &detached_size);
    CHECK(detached == space && detached_size == size);
    MPI_Comm_free(&comm);
    free(space);
    free(out);
}

static void send_partitions(int count, int sent_parts, int received_parts, int stride)
{
    MPI_Datatype type = spaced_int(stride);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int *out = room_for(count), *in = room_for(count * stride), has_arrived;
    MPI_Psend_init(out, sent_parts, count / sent_parts, MPI_INT, NEXT, 4, WORLD, MPI_INFO_NULL,
                   &requests[0]);
    MPI_Precv_init(in, received_parts, count / received_parts, type, PREVIOUS, 4, WORLD,
                   MPI_INFO_NULL, &requests[1]);
    MPI_Type_free(&type);
    for (int round = 0; round < 3; round++) {
        MPI_Startall(2, requests);
        MPI_Parrived(requests[1], 0, &has_arrived);
        CHECK(!has_arrived);
        MPI_Barrier(WORLD);
        for (int i = count - 1; i >= 0; i--) {
            out[i] = value_at(me + round, i);
            if (i % (count / sent_parts) == 0)
                MPI_Pready(i / (count / sent_parts), requests[0]);
        }
        while (!has_arrived)
            MPI_Parrived(requests[1], 0, &has_arrived);
        CHECK(in[0] == value_at(PREVIOUS + round, 0));
        MPI_Waitall(2, requests, statuses);
        CHECK(statuses[1].MPI_SOURCE == PREVIOUS && count_in(&statuses[1], MPI_INT) == count);
    }
    expect_values(in, PREVIOUS + 2, count, stride);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    free(out);
}

static void partitions(void)
{
    send_partitions(12, 4, 3, 1);
    send_partitions(LONG, 1000, 3, 1);
    send_partitions(LONG, 5, 1000, 2);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"modes", modes},
                                             {"lengths", lengths},
                                             {"order", order},
                                             {"probes", probes},
                                             {"synchronous", synchronous},
                                             {"nobody", nobody},
                                             {"exchanges", exchanges},
                                             {"truncation", truncation},
                                             {"buffers", buffers},
                                             {"partitions", partitions},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
