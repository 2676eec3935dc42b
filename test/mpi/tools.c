/* What tools use: MPI_T, and the PMPI_ names. */
#include "test/mpi/seeded.h"

enum { NAME_MAX_LENGTH = 256 };

static int barriers_seen;

int MPI_Barrier(MPI_Comm comm)
{
    barriers_seen++;
    return PMPI_Barrier(comm);
}

/* A profiler sees the program's calls, and none of the library's own. */
static void profiling(void)
{
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Barrier(comm);
    MPI_Comm_disconnect(&comm);
    MPI_Finalize();
    CHECK(barriers_seen == 1);
}

static void begin_tools(void)
{
    FAILS(MPI_T_ERR_NOT_INITIALIZED, MPI_T_cvar_get_num(&(int){0}));
    CHECK(MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0}) == MPI_SUCCESS);
}

/* Reads every control variable and prints its name. */
static void listing(void)
{
    int count, index, length;
    begin_tools();
    MPI_T_cvar_get_num(&count);
    for (int i = 0; i < count; i++) {
        char name[NAME_MAX_LENGTH];
        int help_length = 0;
        MPI_T_cvar_handle handle;
        CHECK(!MPI_T_cvar_get_info(i, name, &(int){sizeof name}, NULL, NULL, NULL, NULL,
                                   &help_length, NULL, NULL));
        CHECK(help_length > 1 && !MPI_T_cvar_get_index(name, &index) && index == i);
        CHECK(!MPI_T_cvar_handle_alloc(i, NULL, &handle, &length));
        void *value = allocate((size_t)length * sizeof(double));
        CHECK(!MPI_T_cvar_read(handle, value) && !MPI_T_cvar_handle_free(&handle));
        free(value);
        printf("variable %s\n", name);
    }
    FAILS(MPI_T_ERR_INVALID_INDEX, MPI_T_cvar_handle_alloc(count, NULL, NULL, &length));
    FAILS(MPI_T_ERR_INVALID_NAME, MPI_T_cvar_get_index("no_such_variable", &index));
    MPI_T_finalize();
}

static MPI_T_cvar_handle control_named(const char *name)
{
    MPI_T_cvar_handle handle;
    int index;
    CHECK(!MPI_T_cvar_get_index(name, &index));
    CHECK(!MPI_T_cvar_handle_alloc(index, NULL, &handle, &(int){0}));
    return handle;
}

static MPI_T_pvar_handle counter_named(MPI_T_pvar_session session, const char *name)
{
    MPI_T_pvar_handle handle;
    int index;
    CHECK(!MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index));
    CHECK(!MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0}));
    return handle;
}

static unsigned long long reading(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    unsigned long long value;
    CHECK(!MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void swap_bytes(int count)
{
    char *bytes = allocate((size_t)count);
    MPI_Sendrecv_replace(bytes, count, MPI_BYTE, 1 - me, 0, 1 - me, 0, WORLD, MPI_STATUS_IGNORE);
    free(bytes);
}

/* Two ranks on one host, with pml_ob1_eager_credit set to 2m. The counters show that the choice of
 * transport, made through a control variable, took effect. */
static void steering(void)
{
    MPI_T_pvar_session session;
    unsigned long credit;
    begin_tools();
    MPI_T_cvar_handle btl = control_named("btl"), limit = control_named("pml_ob1_eager_credit");
    FAILS(MPI_T_ERR_INVALID, MPI_T_cvar_write(limit, &(unsigned long){1}));
    CHECK(!MPI_T_cvar_read(limit, &credit) && credit == 2 << 20);
    CHECK(!MPI_T_cvar_write(btl, "self,tcp"));
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    FAILS(MPI_T_ERR_CVAR_SET_NOT_NOW, MPI_T_cvar_write(btl, "self,sm"));

    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle messages = counter_named(session, "pml_tcp_messages_sent"),
                      bytes = counter_named(session, "pml_tcp_bytes_sent"),
                      unused = counter_named(session, "pml_sm_messages_sent");
    swap_bytes(1);
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    swap_bytes(10);
    swap_bytes(1000000);
    MPI_T_pvar_stop(session, bytes);
    swap_bytes(5);
    CHECK(reading(session, messages) == 3 && reading(session, bytes) == 1000010);
    CHECK(reading(session, unused) == 0);
    MPI_T_pvar_reset(session, messages);
    CHECK(reading(session, messages) == 0);
    MPI_Finalize();
    CHECK(reading(session, bytes) == 1000010);
    MPI_T_pvar_session_free(&session);
    MPI_T_cvar_handle_free(&btl);
    MPI_T_cvar_handle_free(&limit);
    MPI_T_finalize();
}

static void categories(void)
{
    char name[NAME_MAX_LENGTH];
    int category, count, members[64], ring;
    MPI_T_enum choices;
    begin_tools();
    CHECK(!MPI_T_category_get_index("coll_tuned", &category));
    MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, &count, NULL, NULL);
    CHECK(count > 10 && count <= COUNT_OF(members));
    MPI_T_category_get_cvars(category, count, members);
    for (int i = 0; i < count; i++) {
        MPI_T_cvar_get_info(members[i], name, &(int){sizeof name}, NULL, NULL, NULL, NULL, NULL,
                            NULL, NULL);
        CHECK(!strncmp(name, "coll_tuned_", strlen("coll_tuned_")));
    }
    MPI_T_cvar_get_index("coll_tuned_allreduce_algorithm", &members[0]);
    MPI_T_cvar_get_info(members[0], NULL, NULL, NULL, NULL, &choices, NULL, NULL, NULL, NULL);
    CHECK(!MPI_T_enum_get_item(choices, 4, &ring, name, &(int){sizeof name}));
    CHECK(ring == 4 && !strcmp(name, "ring"));
    CHECK(!MPI_T_enum_get_info(choices, &count, name, &(int){sizeof name}));
    CHECK(count > ring && !strcmp(name, "coll_tuned_allreduce_algorithm"));
    FAILS(MPI_T_ERR_INVALID_INDEX, MPI_T_enum_get_item(choices, count, &ring, NULL, NULL));
    MPI_T_finalize();
}

/* Every counter is in one category, and is found again by its name. */
static void counters(void)
{
    char name[NAME_MAX_LENGTH];
    int category_count, total, before, after, count, members[64], found, class;
    begin_tools();
    MPI_T_category_changed(&before);
    MPI_T_category_get_num(&category_count);
    MPI_T_pvar_get_num(&total);
    CHECK(total > 0);
    for (int category = 0; category < category_count; category++) {
        MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, NULL, &count, NULL);
        CHECK(count <= COUNT_OF(members) && !MPI_T_category_get_pvars(category, count, members));
        for (int i = 0; i < count; i++, total--) {
            MPI_T_pvar_get_info(members[i], name, &(int){sizeof name}, NULL, &class, NULL, NULL,
                                NULL, NULL, NULL, NULL, NULL, NULL);
            CHECK(!MPI_T_pvar_get_index(name, class, &found) && found == members[i]);
        }
    }
    CHECK(total == 0 && !MPI_T_category_changed(&after) && after == before);
    FAILS(MPI_T_ERR_INVALID_INDEX, MPI_T_category_get_categories(category_count, 1, members));

    MPI_T_pvar_session session;
    unsigned long long value;
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle counter = counter_named(session, "pml_sm_messages_sent");
    MPI_T_pvar_write(session, counter, &(unsigned long long){42});
    CHECK(!MPI_T_pvar_readreset(session, counter, &value) && value == 42);
    CHECK(reading(session, counter) == 0);
    CHECK(!MPI_T_pvar_handle_free(session, &counter) && counter == MPI_T_PVAR_HANDLE_NULL);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

/* There are none, so every index, name and handle is refused. */
static void events(void)
{
    int count = -1;
    begin_tools();
    CHECK(!MPI_T_event_get_num(&count) && count == 0);
    CHECK(!MPI_T_source_get_num(&count) && count == 0);
    CHECK(!MPI_T_category_get_num_events(0, &count) && count == 0);
    CHECK(!MPI_T_category_get_events(0, 0, NULL));
    FAILS(MPI_T_ERR_INVALID_NAME, MPI_T_event_get_index("any", &count));
    FAILS(MPI_T_ERR_INVALID_INDEX, MPI_T_source_get_timestamp(0, &(MPI_Count){0}));
    FAILS(MPI_T_ERR_INVALID_INDEX, MPI_T_event_get_info(0, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                                                        NULL, NULL, NULL, NULL));
    FAILS(MPI_T_ERR_INVALID_HANDLE, MPI_T_event_handle_free(NULL, NULL, NULL));
    MPI_T_finalize();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"profiling", profiling},
                                             {"listing", listing},
                                             {"steering", steering},
                                             {"categories", categories},
                                             {"counters", counters},
                                             {"events", events},
                                             {0}};
    return run_bare_case(cases, argc, argv);
}
