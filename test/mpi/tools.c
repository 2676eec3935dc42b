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

static MPI_T_pvar_handle bound_to(MPI_Comm comm, MPI_T_pvar_session session, const char *name,
                                  int class)
{
    MPI_T_pvar_handle handle;
    int index, bind, count;
    CHECK(!MPI_T_pvar_get_index(name, class, &index));
    MPI_T_pvar_get_info(index, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &bind, NULL, NULL,
                        NULL);
    CHECK(bind == MPI_T_BIND_MPI_COMM);
    CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) ==
          MPI_T_ERR_INVALID_HANDLE);
    CHECK(!MPI_T_pvar_handle_alloc(session, index, &comm, &handle, &count));
    CHECK(count == (class == MPI_T_PVAR_CLASS_SIZE ? 2 : 1));
    return handle;
}

static unsigned length_at_peer(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    unsigned lengths[2];
    CHECK(!MPI_T_pvar_read(session, handle, lengths));
    return lengths[1 - me];
}

/* Two ranks. Each gets three messages before their receives, and one after. */
static void bound(void)
{
    MPI_T_pvar_session session;
    MPI_Comm comm;
    MPI_Request request;
    begin_tools();
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    MPI_Comm_dup(WORLD, &comm);
    MPI_T_pvar_session_create(&session);
    const int size = MPI_T_PVAR_CLASS_SIZE, counter = MPI_T_PVAR_CLASS_COUNTER;
    MPI_T_pvar_handle kept = bound_to(comm, session, "pml_ob1_unexpected_msgq_length", size),
                      posted = bound_to(comm, session, "pml_ob1_posted_recvq_length", size),
                      connected = bound_to(comm, session, "pml_ob1_connections", size),
                      early = bound_to(comm, session, "pml_ob1_unexpected_matches", counter),
                      timely = bound_to(comm, session, "pml_ob1_posted_matches", counter);
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    MPI_Irecv(NULL, 0, MPI_INT, 1 - me, 9, comm, &request);
    for (int tag = 0; tag < 3; tag++)
        MPI_Send(NULL, 0, MPI_INT, 1 - me, tag, comm);
    MPI_Probe(1 - me, 2, comm, MPI_STATUS_IGNORE);
    CHECK(length_at_peer(session, kept) == 3 && length_at_peer(session, posted) == 1);
    CHECK(length_at_peer(session, connected) == 1);
    swap_bytes(1);
    MPI_Send(NULL, 0, MPI_INT, 1 - me, 9, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int tag = 0; tag < 3; tag++)
        MPI_Recv(NULL, 0, MPI_INT, 1 - me, tag, comm, MPI_STATUS_IGNORE);
    CHECK(length_at_peer(session, kept) == 0 && length_at_peer(session, posted) == 0);
    CHECK(reading(session, early) == 3 && reading(session, timely) == 1);
    CHECK(MPI_T_pvar_stop(session, kept) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK(MPI_T_pvar_reset(session, kept) == MPI_T_ERR_PVAR_NO_WRITE);
    MPI_Comm_free(&comm);
    CHECK(MPI_T_pvar_read(session, kept, (unsigned[2]){0}) == MPI_T_ERR_INVALID_HANDLE);
    MPI_Finalize();
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

static struct heard {
    MPI_T_event_registration registration;
    int count, rank, tag, freed;
    MPI_Count bytes, time;
} matched, unexpected, taken, connected;
static MPI_Count dropped;

static void on_free(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state)
{
    struct heard *heard = state;
    CHECK(registration == heard->registration && safety == MPI_T_CB_REQUIRE_THREAD_SAFE);
    heard->freed++;
}

static void on_event(MPI_T_event_instance event, MPI_T_event_registration registration,
                     MPI_T_cb_safety safety, void *state)
{
    struct heard *heard = state;
    struct {
        int rank, tag;
        MPI_Count bytes;
    } copy = {0};
    int source;
    const MPI_Count before = heard->time;
    CHECK(registration == heard->registration && safety == MPI_T_CB_REQUIRE_THREAD_SAFE);
    CHECK(!MPI_T_event_read(event, 0, &heard->rank) && !MPI_T_event_copy(event, &copy));
    CHECK(copy.rank == heard->rank &&
          MPI_T_event_read(event, 3, &source) == MPI_T_ERR_INVALID_INDEX);
    CHECK(!MPI_T_event_get_timestamp(event, &heard->time) && heard->time >= before);
    CHECK(!MPI_T_event_get_source(event, &source) && source == 0);
    *heard = (struct heard){registration, heard->count + 1, copy.rank, copy.tag, 0,
                            copy.bytes,   heard->time};
    if (heard == &connected)
        CHECK(!MPI_T_event_handle_free(registration, heard, on_free) && !heard->freed);
}

static void on_dropped(MPI_Count count, MPI_T_event_registration registration, int source,
                       MPI_T_cb_safety safety, void *state)
{
    (void)registration, (void)source, (void)safety, (void)state;
    dropped += count;
}

static void listen_to(const char *name, struct heard *heard)
{
    int index;
    MPI_Info info;
    CHECK(!MPI_T_event_get_index(name, &index));
    CHECK(
        !MPI_T_event_handle_alloc(index, &(MPI_Comm){WORLD}, MPI_INFO_NULL, &heard->registration));
    CHECK(!MPI_T_event_register_callback(heard->registration, MPI_T_CB_REQUIRE_THREAD_SAFE,
                                         MPI_INFO_NULL, heard, on_event));
    CHECK(!MPI_T_event_set_dropped_handler(heard->registration, on_dropped));
    CHECK(!MPI_T_event_callback_get_info(heard->registration, MPI_T_CB_REQUIRE_NONE, &info));
    MPI_Info_free(&info);
}

static void describe_events(void)
{
    MPI_Datatype types[4];
    MPI_Aint offsets[4];
    MPI_Count rate;
    int count, category, bind, elements = COUNT_OF(types);
    CHECK(!MPI_T_source_get_num(&count) && count == 1);
    CHECK(!MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, NULL, &rate, NULL, NULL) &&
          rate == 1e9);
    CHECK(!MPI_T_event_get_num(&count) && count == 4);
    CHECK(!MPI_T_category_get_index("pml_ob1", &category));
    CHECK(!MPI_T_category_get_num_events(category, &count) && count == 4);
    CHECK(!MPI_T_event_get_info(0, NULL, NULL, NULL, types, offsets, &elements, NULL, NULL, NULL,
                                NULL, &bind));
    CHECK(elements == 3 && types[2] == MPI_COUNT && offsets[2] == 8 && bind == MPI_T_BIND_MPI_COMM);
    FAILS(MPI_T_ERR_INVALID_NAME, MPI_T_event_get_index("any", &count));
    FAILS(MPI_T_ERR_INVALID_INDEX, MPI_T_source_get_timestamp(1, &rate));
    FAILS(MPI_T_ERR_INVALID_HANDLE, MPI_T_event_handle_free(NULL, NULL, NULL));
    FAILS(MPI_T_ERR_INVALID_HANDLE, MPI_T_event_read(NULL, 0, &count));
}

/* One rank, which sends to itself. */
static void events(void)
{
    enum { MANY = 5000 };
    static MPI_Request requests[MANY];
    MPI_Count now;
    begin_tools();
    describe_events();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    listen_to("pml_ob1_message_matched", &matched);
    listen_to("pml_ob1_message_unexpected", &unexpected);
    listen_to("pml_ob1_unexpected_matched", &taken);
    listen_to("pml_ob1_peer_connected", &connected);
    MPI_Sendrecv(&me, 1, MPI_INT, 0, 7, &(int){0}, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
    CHECK(matched.count == 1 && matched.tag == 7 && matched.bytes == 4 && unexpected.count == 0);
    CHECK(connected.count == 1 && connected.rank == 0 && connected.freed == 1);
    CHECK(!MPI_T_source_get_timestamp(0, &now) && matched.time > 0 && matched.time <= now);
    MPI_Sendrecv_replace(NULL, 0, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Message message;
    MPI_Send(NULL, 0, MPI_INT, 0, 8, WORLD);
    MPI_Mprobe(0, 8, WORLD, &message, MPI_STATUS_IGNORE);
    CHECK(matched.count == 1 && unexpected.count == 1 && unexpected.tag == 8 && taken.count == 0);
    MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
    CHECK(taken.count == 1 && taken.tag == 8);

    /* More than the queue holds, within one call. */
    for (int i = 0; i < MANY; i++) {
        MPI_Send(NULL, 0, MPI_INT, 0, 9, WORLD);
        MPI_Recv_init(NULL, 0, MPI_INT, 0, 9, WORLD, &requests[i]);
    }
    while (unexpected.count < 1 + MANY)
        MPI_Iprobe(0, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Startall(MANY, requests);
    CHECK(dropped > 0 && taken.count + dropped == 1 + MANY);
    CHECK(!MPI_T_event_handle_free(matched.registration, &matched, on_free) && matched.freed == 1);
    MPI_Finalize();
    CHECK(!MPI_T_event_handle_free(unexpected.registration, NULL, NULL));
    CHECK(!MPI_T_event_handle_free(taken.registration, NULL, NULL));
    MPI_T_finalize();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"profiling", profiling}, {"listing", listing},
                                             {"steering", steering},   {"categories", categories},
                                             {"counters", counters},   {"bound", bound},
                                             {"events", events},       {0}};
    return run_bare_case(cases, argc, argv);
}
