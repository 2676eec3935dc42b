/* The error handlers and attribute callbacks of each kind of object get the right arguments. */
#include "test/mpi/seeded.h"

static struct {
    const void *handle;
    int code;
    void *value;
} seen;

static void expect_seen(const void *handle, int code, const void *value)
{
    CHECK(seen.handle == handle && seen.code == code && seen.value == value);
    memset(&seen, 0, sizeof seen);
}

static void on_win_error(MPI_Win *win, int *code, ...)
{
    seen.handle = *win;
    seen.code = *code;
}

static void on_file_error(MPI_File *file, int *code, ...)
{
    seen.handle = *file;
    seen.code = *code;
}

static void on_session_error(MPI_Session *session, int *code, ...)
{
    seen.handle = *session;
    seen.code = *code;
}

static void handlers(void)
{
    MPI_Errhandler handler;
    MPI_Session session;
    MPI_Group group;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_create_errhandler(on_win_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(win));
    expect_seen(win, MPI_ERR_RMA_SYNC, NULL);
    MPI_Win_free(&win);

    MPI_File_create_errhandler(on_file_error, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    MPI_File_call_errhandler(MPI_FILE_NULL, MPI_ERR_IO);
    expect_seen(MPI_FILE_NULL, MPI_ERR_IO, NULL);

    MPI_Session_create_errhandler(on_session_error, &handler);
    FAILS(MPI_ERR_ARG, MPI_Session_init(MPI_INFO_NULL, handler, NULL));
    expect_seen(MPI_SESSION_NULL, MPI_ERR_ARG, NULL);
    MPI_Session_init(MPI_INFO_NULL, handler, &session);
    MPI_Errhandler_free(&handler);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    FAILS(MPI_ERR_ARG, MPI_Group_size(group, NULL));
    expect_seen(session, MPI_ERR_ARG, NULL);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static char values[2];

static int note(const void *handle, int keyval, void *value, const void *extra_state)
{
    CHECK(extra_state == &seen);
    seen.handle = handle;
    seen.code = keyval;
    seen.value = value;
    return MPI_SUCCESS;
}

static int copy_type(MPI_Datatype type, int keyval, void *state, void *value, void *copy, int *keep)
{
    *(char **)copy = (char *)value + 1;
    *keep = true;
    return note(type, keyval, value, state);
}

static int delete_type(MPI_Datatype type, int keyval, void *value, void *state)
{
    return note(type, keyval, value, state);
}

static int delete_win(MPI_Win win, int keyval, void *value, void *state)
{
    return note(win, keyval, value, state);
}

static int delete_comm(MPI_Comm comm, int keyval, void *value, void *state)
{
    return note(comm, keyval, value, state);
}

static void type_attributes(void)
{
    MPI_Datatype copy;
    int keyval, plain, flag;
    char *value;
    MPI_Type_create_keyval(copy_type, delete_type, &keyval, &seen);
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &plain, NULL);
    MPI_Type_set_attr(MPI_INT, keyval, values);
    MPI_Type_set_attr(MPI_INT, plain, values);
    MPI_Type_dup(MPI_INT, &copy);
    expect_seen(MPI_INT, keyval, values);
    MPI_Type_get_attr(copy, plain, &value, &flag);
    CHECK(flag && value == values);
    MPI_Type_delete_attr(copy, keyval);
    expect_seen(copy, keyval, values + 1);
    MPI_Type_free(&copy);
    MPI_Type_free_keyval(&keyval);
    MPI_Type_free_keyval(&plain);
}

static void win_attributes(void)
{
    MPI_Aint *size;
    MPI_Win win;
    int keyval, flag, *unit, *flavor, *model;
    void *base;
    MPI_Win_create(values, sizeof values, 2, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &flag);
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &size, &flag);
    MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &unit, &flag);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &flag);
    MPI_Win_get_attr(win, MPI_WIN_MODEL, &model, &flag);
    CHECK(base == values && *size == sizeof values && *unit == 2);
    CHECK(*flavor == MPI_WIN_FLAVOR_CREATE && *model == MPI_WIN_UNIFIED);
    MPI_Win_create_keyval(MPI_WIN_DUP_FN, delete_win, &keyval, &seen);
    MPI_Win_set_attr(win, keyval, values);
    MPI_Win_delete_attr(win, keyval);
    expect_seen(win, keyval, values);
    MPI_Win_free_keyval(&keyval);
    MPI_Win_free(&win);
}

static void deprecated_attributes(void)
{
    MPI_Comm copy;
    int keyval;
    MPI_Keyval_create(MPI_DUP_FN, delete_comm, &keyval, &seen);
    MPI_Attr_put(WORLD, keyval, values);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Attr_delete(copy, keyval);
    expect_seen(copy, keyval, values);
    MPI_Comm_free(&copy);
    MPI_Keyval_free(&keyval);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"handlers", handlers},
                                             {"type_attributes", type_attributes},
                                             {"win_attributes", win_attributes},
                                             {"deprecated_attributes", deprecated_attributes},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
