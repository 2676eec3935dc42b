/* The ways to start and to end MPI: the world model, sessions, and both. */
#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

static void expect_state(bool is_initialized, bool is_finalized)
{
    int flag;
    MPI_Initialized(&flag);
    CHECK(flag == is_initialized);
    MPI_Finalized(&flag);
    CHECK(flag == is_finalized);
}

/* What the standard allows at any time. */
static void ask_about_library(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, length;
    MPI_Info info;
    MPI_Get_version(&major, &minor);
    CHECK(major == 5 && minor == 0);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == 1 && minor == 0);
    MPI_Get_library_version(text, &length);
    CHECK(strstr(text, "Weft") && length == (int)strlen(text));
    MPI_Abi_get_info(&info);
    CHECK(info_holds(info, "mpi_count_size", "8"));
    MPI_Info_free(&info);
}

static int farewells;

/* The attribute's value is the number of callbacks that must come before it. */
static int say_farewell(MPI_Comm comm, int key, void *earlier, void *state)
{
    (void)comm, (void)key, (void)state;
    expect_state(true, false);
    CHECK(farewells++ == *(int *)earlier && sum_over(WORLD, 1) == ranks);
    return MPI_SUCCESS;
}

static void world(void)
{
    static int earlier[] = {1, 0};
    int provided, is_main, key;
    expect_state(false, false);
    ask_about_library();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    me = rank_in(WORLD);
    ranks = size_of(WORLD);
    expect_state(true, false);
    MPI_Query_thread(&provided);
    MPI_Is_thread_main(&is_main);
    CHECK(provided == MPI_THREAD_FUNNELED && is_main);
    for (int i = 0; i < COUNT_OF(earlier); i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, say_farewell, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, &earlier[i]);
        MPI_Comm_free_keyval(&key);
    }
    MPI_Finalize();
    CHECK(farewells == 2);
    expect_state(true, true);
    ask_about_library();
}

static MPI_Comm comm_of_set(MPI_Session session, const char *name)
{
    MPI_Group group;
    MPI_Comm comm;
    CHECK(MPI_Group_from_session_pset(session, name, &group) == MPI_SUCCESS);
    MPI_Comm_create_from_group(group, "lifecycle", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static MPI_Session begin_session(void)
{
    MPI_Session session;
    CHECK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session) == MPI_SUCCESS);
    return session;
}

static void use_and_end(MPI_Session session)
{
    MPI_Comm all = comm_of_set(session, "mpi://WORLD"), self = comm_of_set(session, "mpi://SELF");
    char name[MPI_MAX_PSET_NAME_LEN];
    MPI_Info info;
    MPI_Group group;
    MPI_Win window;
    me = rank_in(all);
    ranks = size_of(all);
    CHECK(sum_over(all, me) == ranks * (ranks - 1) / 2 && size_of(self) == 1);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &(int){sizeof name}, name);
    MPI_Session_get_pset_info(session, name, &info);
    CHECK(info_holds(info, "mpi_size", "1"));
    MPI_Info_free(&info);
    FAILS(MPI_ERR_ARG, MPI_Group_from_session_pset(session, "mpi://NOWHERE", &group));
    MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, self, &window);
    MPI_Win_get_group(window, &group);
    FAILS(MPI_ERR_RANK, MPI_Group_incl(group, 1, &(int){1}, &(MPI_Group){MPI_GROUP_NULL}));
    MPI_Group_free(&group);
    MPI_Win_free(&window);
    MPI_Comm_free(&self);
    MPI_Comm_disconnect(&all);
    CHECK(MPI_Session_finalize(&session) == MPI_SUCCESS && session == MPI_SESSION_NULL);
}

static void sessions(void)
{
    MPI_Session first = begin_session(), second = begin_session();
    expect_state(false, false);
    use_and_end(first);
    use_and_end(second);
    use_and_end(begin_session());
}

static void session_outlives_world(void)
{
    MPI_Init(NULL, NULL);
    MPI_Session session = begin_session();
    MPI_Finalize();
    use_and_end(session);
}

static void world_outlives_session(void)
{
    MPI_Session session = begin_session();
    MPI_Init(NULL, NULL);
    use_and_end(session);
    CHECK(sum_over(WORLD, 1) == ranks);
    MPI_Finalize();
}

static bool dawdles;

/* Stands in for PMIx's, so that one rank can still be leaving when the others are back. */
__attribute__((visibility("default"))) int PMIx_Finalize(const void *info, size_t count);
int PMIx_Finalize(const void *info, size_t count)
{
    int (*real)(const void *, size_t);
    memcpy(&real, &(void *){dlsym(RTLD_NEXT, "PMIx_Finalize")}, sizeof real);
    if (dawdles)
        usleep(500000);
    dawdles = false;
    return real(info, count);
}

static void dawdling_world(void)
{
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    dawdles = me == 0;
    MPI_Finalize();
    CHECK(!dawdles);
}

static void session_after_world(void)
{
    dawdling_world();
    use_and_end(begin_session());
}

static void finalize(void)
{
    MPI_Finalize();
}

/* Exit handlers run last to first, so this one follows the library's. */
static void world_ends_at_exit(void)
{
    CHECK(atexit(finalize) == 0);
    MPI_Init(NULL, NULL);
    use_and_end(begin_session());
}

/* A buffered message, and one whose request was freed, still arrive. */
static void last_words(void)
{
    enum { COUNT = 500000 };
    static int values[COUNT];
    MPI_Request request;
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    if (me == 0) {
        values[COUNT - 1] = 77;
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(values, COUNT, MPI_INT, 1, 0, WORLD);
        MPI_Isend(values, COUNT, MPI_INT, 1, 1, WORLD, &request);
        MPI_Request_free(&request);
    }
    for (int tag = 0; me == 1 && tag < 2; tag++) {
        values[COUNT - 1] = 0;
        MPI_Recv(values, COUNT, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
        CHECK(values[COUNT - 1] == 77);
    }
    MPI_Finalize();
}

/* Runs the shell command in $CHILD. */
static void run_child(char **variables)
{
    char *const shell[] = {"sh", "-c", "eval \"$CHILD\"", NULL};
    pid_t child;
    int status;
    CHECK(posix_spawnp(&child, shell[0], NULL, NULL, shell, variables) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void runs_a_child(void)
{
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    run_child(environ);
    CHECK(sum_over(WORLD, 1) == size_of(WORLD));
    MPI_Finalize();
}

static void runs_a_child_last(void)
{
    size_t count = 1;
    while (environ[count - 1])
        count++;
    char **variables = memcpy(allocate(count * sizeof *environ), environ, count * sizeof *environ);
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    MPI_Finalize();
    run_child(variables);
    free(variables);
}

/* The child lasts until mpirun kills it. */
static void leaves_a_fork(void)
{
    int ready[2];
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    MPI_Finalize();
    CHECK(pipe(ready) == 0);
    if (fork() == 0) {
        close_range(STDOUT_FILENO, STDERR_FILENO, 0);
        close(ready[1]);
        for (;;)
            pause();
    }
    close(ready[1]);
    CHECK(read(ready[0], &(char){0}, 1) == 0);
}

/* For a job without the components that MPI needs. */
static void fails_to_start(void)
{
    MPI_Session session;
    for (int attempt = 0; attempt < 2; attempt++)
        FAILS(MPI_ERR_OTHER, MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
}

/* These end the job. */

static void quits_between_sessions(void)
{
    use_and_end(begin_session());
    if (me == 1)
        exit(3);
    use_and_end(begin_session());
}

static void stays_away(void)
{
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    MPI_Finalize();
    if (me != 1)
        use_and_end(begin_session());
}

static void quits_unfinalized(void)
{
    MPI_Init(NULL, NULL);
    MPI_Barrier(WORLD);
    _exit(0);
}

static void one_quits_unfinalized(void)
{
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    if (me == 1)
        _exit(0);
    MPI_Finalize();
}

static void too_early(void)
{
    MPI_Barrier(WORLD);
}

static void too_late(void)
{
    MPI_Init(NULL, NULL);
    MPI_Finalize();
    MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
}

static void twice(void)
{
    MPI_Init(NULL, NULL);
    MPI_Init(NULL, NULL);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"world", world},
                                             {"sessions", sessions},
                                             {"session_outlives_world", session_outlives_world},
                                             {"world_outlives_session", world_outlives_session},
                                             {"dawdling_world", dawdling_world},
                                             {"session_after_world", session_after_world},
                                             {"world_ends_at_exit", world_ends_at_exit},
                                             {"last_words", last_words},
                                             {"fails_to_start", fails_to_start},
                                             {"quits_between_sessions", quits_between_sessions},
                                             {"stays_away", stays_away},
                                             {"quits_unfinalized", quits_unfinalized},
                                             {"one_quits_unfinalized", one_quits_unfinalized},
                                             {"runs_a_child", runs_a_child},
                                             {"runs_a_child_last", runs_a_child_last},
                                             {"leaves_a_fork", leaves_a_fork},
                                             {"too_early", too_early},
                                             {"too_late", too_late},
                                             {"twice", twice},
                                             {0}};
    return run_bare_case(cases, argc, argv);
}
