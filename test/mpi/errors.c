/* Bad arguments, error handlers and error codes. Two ranks. */
#include "test/mpi/seeded.h"

static void messages(void)
{
    MPI_Request request;
    MPI_Status status;
    int value = 0;
    return_errors();
    FAILS(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Send_c(&value, INT64_MAX, MPI_INT, 0, 0, WORLD));
    FAILS(MPI_ERR_TYPE, MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
    FAILS(MPI_ERR_RANK, MPI_Send(&value, 1, MPI_INT, ranks, 0, WORLD));
    FAILS(MPI_ERR_RANK, MPI_Ssend(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD));
    FAILS(MPI_ERR_TAG, MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD));
    FAILS(MPI_ERR_TAG, MPI_Recv(&value, 1, MPI_INT, 0, -77, WORLD, &status));
    FAILS(MPI_ERR_COMM, MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL, &status));
    FAILS(MPI_ERR_ARG, MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, NULL));
    FAILS(MPI_ERR_RANK, MPI_Probe(-77, 0, WORLD, &status));
    FAILS(MPI_ERR_REQUEST, MPI_Start(&(MPI_Request){MPI_REQUEST_NULL}));
    MPI_Psend_init(&value, 1, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &request);
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, request));
    MPI_Request_free(&request);
    CHECK(MPI_Pack(NULL, 0, MPI_DATATYPE_NULL, &value, 1, &(int){0}, WORLD) == MPI_SUCCESS);
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &value, &status);
    CHECK(!value);
}

static void communicators(void)
{
    MPI_Group group, part;
    MPI_Comm comm;
    return_errors();
    MPI_Comm_group(WORLD, &group);
    FAILS(MPI_ERR_COMM, MPI_Comm_free(&(MPI_Comm){WORLD}));
    FAILS(MPI_ERR_COMM, MPI_Comm_remote_size(WORLD, &(int){0}));
    FAILS(MPI_ERR_COMM, MPI_Intercomm_merge(WORLD, 0, &comm));
    FAILS(MPI_ERR_COMM, MPI_Intercomm_create(WORLD, 0, WORLD, 0, 0, &comm));
    FAILS(MPI_ERR_ARG, MPI_Comm_split(WORLD, -77, 0, &comm));
    FAILS(MPI_ERR_GROUP, MPI_Comm_create(MPI_COMM_SELF, group, &comm));
    FAILS(MPI_ERR_RANK, MPI_Group_incl(group, 1, &ranks, &part));
    FAILS(MPI_ERR_RANK, MPI_Group_incl(group, 2, (int[]){1, 1}, &part));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Cartdim_get(WORLD, &(int){0}));
    CHECK(comm == MPI_COMM_NULL);
    MPI_Group_free(&group);
}

/* Freed, mistyped and wild handles are errors, even when the place of one has been reused. */
static void handles(void)
{
    MPI_Comm stale, fresh;
    MPI_Request request;
    int value;
    return_errors();
    MPI_Comm_dup(WORLD, &stale);
    MPI_Comm_free(&(MPI_Comm){stale});
    MPI_Comm_dup(WORLD, &fresh);
    FAILS(MPI_ERR_COMM, MPI_Comm_size(stale, &value));
    FAILS(MPI_ERR_COMM, MPI_Comm_size((MPI_Comm)&value, &value));
    FAILS(MPI_ERR_COMM, MPI_Comm_size(NULL, &value));
    FAILS(MPI_ERR_GROUP, MPI_Group_size((MPI_Group)fresh, &value));
    FAILS(MPI_ERR_TYPE, MPI_Type_size((MPI_Datatype)fresh, &value));
    FAILS(MPI_ERR_INFO, MPI_Info_get_nkeys((MPI_Info)fresh, &value));
    FAILS(MPI_ERR_WIN, MPI_Win_fence(0, (MPI_Win)fresh));
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Wait(&(MPI_Request){request}, MPI_STATUS_IGNORE);
    FAILS(MPI_ERR_REQUEST, MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Irecv(&value, 1, MPI_INT, me, 0, fresh, &request);
    MPI_Request_free(&(MPI_Request){request});
    FAILS(MPI_ERR_REQUEST, MPI_Test(&request, &(int){0}, MPI_STATUS_IGNORE));
    MPI_Ssend(&me, 1, MPI_INT, me, 0, fresh);
    MPI_Comm_free(&fresh);
}

static struct {
    MPI_Comm comm;
    int calls, class;
} noted;

static void note(MPI_Comm *comm, int *code, ...)
{
    noted.comm = *comm;
    noted.class = class_of(*code);
    noted.calls++;
}

static void expect_noted(MPI_Comm comm, int class)
{
    CHECK(noted.calls == 1 && noted.comm == comm && noted.class == class);
    noted.calls = 0;
}

static void handlers(void)
{
    MPI_Errhandler handler;
    MPI_Comm parent, child;
    MPI_Request request;
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_free(&parent);
    FAILS(MPI_ERR_ROOT, MPI_Bcast(NULL, 0, MPI_INT, ranks, child));
    expect_noted(child, MPI_ERR_ROOT);
    FAILS(MPI_ERR_TYPE, MPI_Type_size(MPI_DATATYPE_NULL, &(int){0}));
    expect_noted(MPI_COMM_SELF, MPI_ERR_TYPE);
    MPI_Irecv(NULL, 0, MPI_INT, me, 0, child, &request);
    MPI_Send(&me, 1, MPI_INT, me, 0, child);
    FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&request, MPI_STATUS_IGNORE));
    expect_noted(child, MPI_ERR_TRUNCATE);
    CHECK(MPI_Comm_call_errhandler(child, MPI_ERR_IO) == MPI_SUCCESS);
    expect_noted(child, MPI_ERR_IO);
    MPI_Comm_free(&child);
}

static void codes(void)
{
    char text[MPI_MAX_ERROR_STRING];
    int length, class, code, *last, is_set;
    return_errors();
    for (code = MPI_SUCCESS; code <= MPI_ERR_ABI; code++) {
        CHECK(MPI_Error_string(code, text, &length) == MPI_SUCCESS && class_of(code) == code);
        CHECK(!strncmp(text, "MPI_", 4) && length == (int)strlen(text));
    }
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "100%s mine");
    MPI_Error_string(code, text, &length);
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &is_set);
    CHECK(class_of(code) == class && !strcmp(text, "100%s mine") && *last >= class);
    FAILS(MPI_ERR_ARG, MPI_Remove_error_class(class));
    CHECK(!MPI_Remove_error_string(code) && !MPI_Remove_error_code(code));
    CHECK(MPI_Remove_error_class(class) == MPI_SUCCESS);
    FAILS(MPI_ERR_ARG, MPI_Error_string(code, text, &length));
}

static void fatal_rank(void)
{
    if (me == 1)
        MPI_Send(&me, 1, MPI_INT, 99, 0, WORLD);
}

static void fatal_op(void)
{
    MPI_Allreduce(MPI_IN_PLACE, &(double){0}, 1, MPI_DOUBLE, MPI_BAND, WORLD);
}

static void fatal_length(void)
{
    if (me == 0)
        MPI_Send((int[]){1, 2}, 2, MPI_INT, 1, 7, WORLD);
    else
        MPI_Recv(&(int){0}, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"messages", messages},
                                             {"communicators", communicators},
                                             {"handles", handles},
                                             {"handlers", handlers},
                                             {"codes", codes},
                                             {"fatal_rank", fatal_rank},
                                             {"fatal_op", fatal_op},
                                             {"fatal_length", fatal_length},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
