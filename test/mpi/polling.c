/* A rank that repeats a call whose work is done at once must still serve the others. Two ranks. */
#include "test/mpi/seeded.h"

#define SELF MPI_COMM_SELF
#define IGNORE MPI_STATUS_IGNORE

static MPI_Request nothing = MPI_REQUEST_NULL, done, inactive;
static int flag, number;

enum { FOUND_TAG = 1, LOOP_TAG };

/* False past the last way. */
static bool poll_once(int way)
{
    MPI_Request request;
    switch (way) {
    case 0:
        return !MPI_Wait(&nothing, IGNORE);
    case 1:
        return !MPI_Test(&nothing, &flag, IGNORE);
    case 2:
        return !MPI_Waitall(1, &inactive, IGNORE);
    case 3:
        return !MPI_Testall(0, NULL, &flag, IGNORE);
    case 4:
        return !MPI_Testany(1, &nothing, &number, &flag, IGNORE);
    case 5:
        return !MPI_Waitsome(1, &inactive, &number, &flag, IGNORE);
    case 6:
        return !MPI_Request_get_status(done, &flag, IGNORE);
    case 7:
        return !MPI_Request_get_status_some(1, &done, &number, &flag, IGNORE);
    case 8:
        return !MPI_Parrived(inactive, 0, &flag);
    case 9:
        return !MPI_Iprobe(0, FOUND_TAG, SELF, &flag, IGNORE);
    case 10:
        return !MPI_Probe(MPI_PROC_NULL, 0, WORLD, IGNORE);
    case 11:
        return !MPI_Send(NULL, 0, MPI_INT, 0, LOOP_TAG, SELF) &&
               !MPI_Recv(NULL, 0, MPI_INT, 0, LOOP_TAG, SELF, IGNORE);
    case 12:
        return !MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    case 13:
        return !MPI_Sendrecv(NULL, 0, MPI_INT, 0, LOOP_TAG, NULL, 0, MPI_INT, 0, LOOP_TAG, SELF,
                             IGNORE);
    case 14:
        return !MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request) &&
               !MPI_Wait(&request, IGNORE);
    case 15:
        return !MPI_Barrier(SELF);
    case 16:
        return !MPI_Buffer_flush();
    default:
        return false;
    }
}

/* The message can land in rank 0's buffer only while that rank makes progress. */
static void serves_others(void)
{
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &done);
    MPI_Precv_init(&number, 1, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &inactive);
    MPI_Send(NULL, 0, MPI_INT, 0, FOUND_TAG, SELF);
    for (int way = 0; poll_once(way); way++) {
        static volatile int arrived;
        MPI_Request request;
        if (me == 1) {
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
            MPI_Send(&me, 1, MPI_INT, 0, 0, WORLD);
            continue;
        }
        arrived = 0;
        MPI_Irecv((int *)&arrived, 1, MPI_INT, 1, 0, WORLD, &request);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
        const double deadline = MPI_Wtime() + 30;
        while (!arrived && MPI_Wtime() < deadline)
            poll_once(way);
        check_that(arrived, "polling made progress; the line's number is that of the way", way);
        MPI_Wait(&request, IGNORE);
    }
    MPI_Recv(NULL, 0, MPI_INT, 0, FOUND_TAG, SELF, IGNORE);
    MPI_Wait(&done, IGNORE);
    MPI_Request_free(&inactive);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"serves_others", serves_others}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
