/* The small calls that no larger test needs. Run on two ranks or more. */
#include <time.h>

#include "test/mpi/seeded.h"

static MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* Frees `info`. */
static void expect_hint(MPI_Info info, const char *key, const char *value)
{
    CHECK(info_holds(info, key, value));
    MPI_Info_free(&info);
}

static void statuses(void)
{
    MPI_Status status = {0}, both[2];
    MPI_Request requests[2];
    MPI_Count elements;
    int source, tag, error, flag, value;
    MPI_Status_set_source(&status, 3);
    MPI_Status_set_tag(&status, 4);
    MPI_Status_set_error(&status, MPI_ERR_TAG);
    MPI_Status_set_elements_x(&status, MPI_SHORT, (MPI_Count)1 << 33);
    CHECK(status.MPI_SOURCE == 3 && status.MPI_TAG == 4 && status.MPI_ERROR == MPI_ERR_TAG);
    MPI_Status_get_source(&status, &source);
    MPI_Status_get_tag(&status, &tag);
    MPI_Status_get_error(&status, &error);
    MPI_Get_elements_x(&status, MPI_SHORT, &elements);
    CHECK(source == 3 && tag == 4 && error == MPI_ERR_TAG && elements == (MPI_Count)1 << 33);

    requests[0] = MPI_REQUEST_NULL;
    MPI_Irecv(&value, 1, MPI_INT, me, MPI_ANY_TAG, WORLD, &requests[1]);
    MPI_Request_get_status_all(2, requests, &flag, both);
    CHECK(!flag);
    MPI_Send(&me, 1, MPI_INT, me, 9, WORLD);
    while (!flag)
        MPI_Request_get_status_all(2, requests, &flag, both);
    CHECK(both[0].MPI_TAG == MPI_ANY_TAG && both[1].MPI_TAG == 9 && value == me);
    CHECK(requests[1] != MPI_REQUEST_NULL);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void datatypes(void)
{
    MPI_Datatype pairs, wide, precise;
    MPI_Count size, lower, extent;
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_vector(2, 1, 3, MPI_INT, &pairs);
    MPI_Type_create_resized(pairs, -4, 100, &wide);
    MPI_Type_size_x(wide, &size);
    MPI_Type_get_extent_x(wide, &lower, &extent);
    CHECK(size == 2 * sizeof(int) && lower == -4 && extent == 100);
    MPI_Type_get_true_extent_x(wide, &lower, &extent);
    CHECK(lower == 0 && extent == 4 * sizeof(int));
    MPI_Type_set_name(wide, "wide");
    MPI_Type_get_name(wide, name, &length);
    CHECK(length == 4 && !strcmp(name, "wide"));
    MPI_Type_free(&pairs);
    MPI_Type_free(&wide);
    MPI_Type_create_f90_complex(15, MPI_UNDEFINED, &precise);
    MPI_Type_size_x(precise, &size);
    CHECK(size == 2 * sizeof(double));
    CHECK(MPI_Aint_add(100, -30) == 70 && MPI_Aint_diff(30, 100) == -70);
}

static void environment(void)
{
    char value[8];
    int length, flag;
    void *memory;
    struct timespec tick;
    MPI_Info info = info_with("mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(10, info, &memory);
    CHECK(memory && (uintptr_t)memory % 65536 == 0);
    CHECK(MPI_Free_mem(memory) == MPI_SUCCESS);
    MPI_Info_free(&info);

    MPI_Info_create_env(3, (char *[]){"solver", "-n", "20", NULL}, &info);
    MPI_Info_get_valuelen(info, "command", &length, &flag);
    CHECK(flag && length == 6);
    MPI_Info_get(info, "command", 4, value, &flag);
    CHECK(flag && !strcmp(value, "solv"));
    MPI_Info_get(info, "absent", 4, value, &flag);
    CHECK(!flag);
    expect_hint(info, "argv", "-n 20");

    char key[MPI_MAX_INFO_KEY];
    MPI_Get_hw_resource_info(&info);
    MPI_Info_get_nthkey(info, 0, key);
    CHECK(info_holds(info, key, "true") || info_holds(info, key, "false"));
    MPI_Info_free(&info);

    clock_getres(CLOCK_MONOTONIC, &tick);
    CHECK(MPI_Wtick() == (double)tick.tv_sec + (double)tick.tv_nsec * 1e-9);
    CHECK(MPI_Pcontrol(2, "anything") == MPI_SUCCESS);
}

static void communicators(void)
{
    MPI_Comm copy;
    MPI_Request request;
    MPI_Errhandler handler;
    MPI_Info info = info_with("mpi_assert_no_any_tag", "true");
    int keyval, flag, *value;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keyval, NULL);
    MPI_Comm_set_attr(WORLD, keyval, &me);
    return_errors();
    MPI_Comm_idup_with_info(WORLD, info, &copy, &request);
    MPI_Info_free(&info);
    MPI_Comm_delete_attr(WORLD, keyval);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Attr_get(WORLD, keyval, &value, &flag);
    CHECK(!flag);
    MPI_Attr_get(copy, keyval, &value, &flag);
    CHECK(flag && value == &me);
    MPI_Comm_get_info(copy, &info);
    expect_hint(info, "mpi_assert_no_any_tag", "true");
    MPI_Comm_get_errhandler(copy, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_Comm_free(&copy);
    MPI_Comm_free_keyval(&keyval);
}

static void topologies(void)
{
    static const int index[] = {1, 3}, edges[] = {1, 0, 1};
    MPI_Comm graph;
    int rank, node_count, edge_count;
    MPI_Cart_map(WORLD, 2, (int[]){1, 2}, (int[]){0, 1}, &rank);
    CHECK(rank == (me < 2 ? me : MPI_UNDEFINED));
    MPI_Graph_map(WORLD, 2, index, edges, &rank);
    CHECK(rank == (me < 2 ? me : MPI_UNDEFINED));
    MPI_Graph_create(WORLD, 2, index, edges, false, &graph);
    if (graph == MPI_COMM_NULL)
        return;
    MPI_Graphdims_get(graph, &node_count, &edge_count);
    CHECK(node_count == 2 && edge_count == 3);
    MPI_Comm_free(&graph);
}

static int raised;

static void on_win_error(MPI_Win *win, int *code, ...)
{
    (void)win;
    raised = *code;
}

static void on_session_error(MPI_Session *session, int *code, ...)
{
    (void)session;
    raised = *code;
}

static void windows(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Win win;
    MPI_Errhandler given, taken;
    MPI_Info info = info_with("accumulate_ordering", "none");
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_name(win, "halo");
    MPI_Win_get_name(win, name, &length);
    CHECK(length == 4 && !strcmp(name, "halo"));
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    CHECK(info_holds(info, "no_locks", "false"));
    expect_hint(info, "accumulate_ordering", "none");

    MPI_Win_create_errhandler(on_win_error, &given);
    MPI_Win_set_errhandler(win, given);
    MPI_Win_get_errhandler(win, &taken);
    CHECK(taken == given);
    MPI_Errhandler_free(&given);
    MPI_Errhandler_free(&taken);
    MPI_Win_call_errhandler(win, MPI_ERR_DISP);
    CHECK(raised == MPI_ERR_DISP);
    MPI_Win_free(&win);
    MPI_File_get_errhandler(MPI_FILE_NULL, &taken);
    CHECK(taken == MPI_ERRORS_RETURN);
}

static void sessions(void)
{
    int set_count;
    MPI_Session session;
    MPI_Errhandler given, taken;
    MPI_Info info = info_with("thread_level", "MPI_THREAD_SINGLE");
    MPI_Session_init(info, MPI_ERRORS_RETURN, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    expect_hint(info, "thread_level", "MPI_THREAD_SINGLE");
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &set_count);
    CHECK(set_count == 2);

    MPI_Session_create_errhandler(on_session_error, &given);
    MPI_Session_set_errhandler(session, given);
    MPI_Session_get_errhandler(session, &taken);
    CHECK(taken == given);
    MPI_Errhandler_free(&given);
    MPI_Errhandler_free(&taken);
    MPI_Session_call_errhandler(session, MPI_ERR_SESSION);
    CHECK(raised == MPI_ERR_SESSION);
    MPI_Session_finalize(&session);
}

/* Too long to leave before its receive is posted. */
enum { LONG_ITEMS = 1 << 18 };
static int outgoing[LONG_ITEMS], incoming[LONG_ITEMS];

static void send_to_self(MPI_Comm comm)
{
    outgoing[LONG_ITEMS - 1]++;
    MPI_Bsend(outgoing, LONG_ITEMS, MPI_INT, rank_in(comm), 0, comm);
}

/* The flush is of a buffer that holds one message of send_to_self. */
static void expect_flush_by_receive(MPI_Comm comm, MPI_Request flush)
{
    int flag;
    MPI_Test(&flush, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Recv(incoming, LONG_ITEMS, MPI_INT, rank_in(comm), 0, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    CHECK(incoming[LONG_ITEMS - 1] == outgoing[LONG_ITEMS - 1]);
}

/* After a flush that blocks, the buffer has room for the next message. */
static void send_buffers(void)
{
    static char room[sizeof outgoing + MPI_BSEND_OVERHEAD];
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request flush, receive;
    void *address;
    int size;
    MPI_Buffer_attach(room, sizeof room);
    send_to_self(WORLD);
    MPI_Buffer_iflush(&flush);
    expect_flush_by_receive(WORLD, flush);
    MPI_Buffer_detach(&address, &size);

    MPI_Comm_attach_buffer(WORLD, room, sizeof room);
    for (int round = 0; round < 2; round++) {
        send_to_self(WORLD);
        MPI_Irecv(incoming, LONG_ITEMS, MPI_INT, me, 0, WORLD, &receive);
        MPI_Comm_flush_buffer(WORLD);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
    }
    MPI_Comm_detach_buffer(WORLD, &address, &size);

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Session_attach_buffer(session, room, sizeof room);
    send_to_self(comm);
    MPI_Irecv(incoming, LONG_ITEMS, MPI_INT, 0, 0, comm, &receive);
    MPI_Session_flush_buffer(session);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    send_to_self(comm);
    MPI_Session_iflush_buffer(session, &flush);
    expect_flush_by_receive(comm, flush);
    MPI_Session_detach_buffer(session, &address, &size);
    CHECK(address == room && size == sizeof room);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static void partitions(void)
{
    const int sent[] = {me, 11, 12, 13, 14}, before = (me + ranks - 1) % ranks;
    int received[5] = {0};
    MPI_Request requests[2];
    MPI_Psend_init(sent, 5, 1, MPI_INT, (me + 1) % ranks, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(received, 5, 1, MPI_INT, before, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(1, 3, requests[0]);
    MPI_Pready_list(2, (int[]){4, 0}, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(received[0] == before && !memcmp(received + 1, sent + 1, 4 * sizeof *sent));
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"statuses", statuses},       {"datatypes", datatypes},
        {"environment", environment}, {"communicators", communicators},
        {"topologies", topologies},   {"windows", windows},
        {"sessions", sessions},       {"send_buffers", send_buffers},
        {"partitions", partitions},   {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
