/* Spawning. The parents' root opens a port and asks mpirun for the job, whose first rank gets the
 * port's name from mpirun and connects in MPI_Init. mpirun answers the root once that has happened,
 * or with the reason why it never will. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/core/abi.h"
#include "ompi/dynamic/connect.h"
#include "ompi/dynamic/dynamic.h"
#include "ompi/dynamic/names.h"
#include "ompi/dynamic/parameters.h"
#include "ompi/dynamic/port.h"

static MPI_Comm parent_comm = MPI_COMM_NULL;

/* The arguments that count at the root. */
struct programs {
    int count;
    char *const *commands;
    char **const *argvs; /* may be NULL */
    const int *maxprocs;
    const MPI_Info *infos;
};

/* The info keys that mpirun reads, under their names there. */
static const struct {
    const char *key, *word;
} passed_keys[] = {
    {"host", "host"}, {"add-host", "host"}, {"hostfile", "hostfile"}, {"add-hostfile", "hostfile"},
    {"wdir", "wdir"}, {"path", "path"},     {"env", "env"},           {"map_by", "map_by"},
    {"soft", "soft"}};

static void put_word(FILE *words, const char *name, const char *value)
{
    fprintf(words, "%s=%s%c", name, value, '\0');
}

static int put_program(FILE *words, const struct programs *programs, int index)
{
    const struct ompi_info *hints;
    const char *command = programs->commands[index];
    const int maxprocs = programs->maxprocs[index];
    OMPI_REQUIRE(command && *command, MPI_ERR_ARG, "the command is NULL or empty");
    OMPI_REQUIRE(maxprocs > 0, MPI_ERR_ARG, "maxprocs is %d; it must be above 0", maxprocs);
    OMPI_TRY(ompi_info_resolve(programs->infos[index], &hints));
    put_word(words, "command", command);
    fprintf(words, "maxprocs=%d%c", maxprocs, '\0');
    for (char **word = programs->argvs ? programs->argvs[index] : NULL; word && *word; word++)
        put_word(words, "argument", *word);
    fprintf(words, "env=");
    ompi_parameters_print_variables(words);
    fprintf(words, "%c", '\0');
    for (size_t i = 0; i < opal_count_of(passed_keys); i++)
        if (ompi_info_value(hints, passed_keys[i].key))
            put_word(words, passed_keys[i].word, ompi_info_value(hints, passed_keys[i].key));
    return MPI_SUCCESS;
}

/* The caller frees `*bytes`. */
static int compose(const struct programs *programs, const char *port_name, char **bytes,
                   size_t *length)
{
    FILE *words = open_memstream(bytes, length);
    if (!words)
        return ompi_no_memory();
    char *directory = get_current_dir_name();
    fprintf(words, "spawn%c%s%c%" PRIx64 "%c%s%c", '\0', port_name, '\0',
            ompi_engine.worker->job->self.world, '\0', directory ? directory : "/", '\0');
    free(directory);
    int error = MPI_SUCCESS;
    for (int i = 0; i < programs->count && !error; i++)
        error = put_program(words, programs, i);
    const bool is_whole = !ferror(words);
    return fclose(words) == 0 && is_whole ? error : ompi_no_memory();
}

static int need_mpirun(void)
{
    struct opal_reason reason;
    if (opal_job_has_mpirun())
        return MPI_SUCCESS;
    OMPI_REQUIRE(opal_job_start_mpirun(&reason) == WEFT_OK, MPI_ERR_SPAWN, "%s", reason.text);
    ompi_names_tell_mpirun();
    return MPI_SUCCESS;
}

/* If it is granted, `answer` has the number of ranks of each program. */
static int start_children(const struct programs *programs, struct ompi_answer *answer,
                          struct ompi_meeting *meeting)
{
    char port_name[OMPI_PORT_NAME_SIZE], *words = NULL;
    size_t length;
    OMPI_REQUIRE(ompi_port_open(port_name) == MPI_SUCCESS, MPI_ERR_SPAWN,
                 "cannot open a port for the children. Check ulimit -n and the parameters "
                 "btl_tcp_if_include and btl_tcp_port_range_v4");
    int error = compose(programs, port_name, &words, &length);
    if (!error)
        error = need_mpirun();
    const bool has_asked = !error;
    if (has_asked) {
        ompi_send_request(words, length, answer);
        error = ompi_meet_caller(port_name, 0, answer, meeting);
    }
    free(words);
    ompi_close_port(port_name);
    if (has_asked)
        ompi_await_answer(answer);
    OMPI_TRY(error);
    OMPI_REQUIRE(answer->is_granted, MPI_ERR_SPAWN, "%s",
                 answer->text ? answer->text : "out of memory");
    OMPI_REQUIRE(meeting->has_met, MPI_ERR_SPAWN, "the children ended while they were connecting");
    return MPI_SUCCESS;
}

/* Of one program: the ranks that were asked for, and those that have started. */
struct tally {
    int asked, started;
};

static int check(const struct programs *programs)
{
    OMPI_REQUIRE(programs->count > 0, MPI_ERR_ARG, "count is %d; it must be above 0",
                 programs->count);
    OMPI_REQUIRE(programs->commands && programs->maxprocs && programs->infos, MPI_ERR_ARG,
                 "one of the arrays is NULL");
    return MPI_SUCCESS;
}

/* Collective. `count` and `answer` count only at the root. */
static int give_codes(struct ompi_comm *comm, int root, const struct programs *programs, int count,
                      const struct ompi_answer *answer, int *codes)
{
    OMPI_TRY(ompi_error_of(coll_bcast_by_messages(comm->team, &count, sizeof count, root)));
    struct tally *tallies = calloc((size_t)count + 1, sizeof *tallies);
    if (!tallies) {
        coll_abort_for_memory(comm->peers);
        return ompi_no_memory();
    }
    char *started = answer->is_granted ? answer->text : NULL;
    for (int i = 0; comm->rank == root && i < count; i++)
        tallies[i] =
            (struct tally){programs->maxprocs[i], started ? (int)strtol(started, &started, 10) : 0};
    const weft_status status =
        coll_bcast_by_messages(comm->team, tallies, (size_t)count * sizeof *tallies, root);
    const int failed = ompi_abi.arrays ? ompi_abi.arrays->error_code(MPI_ERR_SPAWN) : MPI_ERR_SPAWN;
    for (int i = 0; codes != MPI_ERRCODES_IGNORE && status == WEFT_OK && i < count; i++)
        for (int rank = 0; rank < tallies[i].asked; rank++)
            *codes++ = rank < tallies[i].started ? MPI_SUCCESS : failed;
    free(tallies);
    return ompi_error_of(status);
}

static int spawn(const struct programs *programs, int root, MPI_Comm comm, MPI_Comm *intercomm,
                 int *codes)
{
    struct ompi_comm *local;
    struct ompi_meeting meeting = {0};
    struct ompi_answer answer = {0};
    OMPI_TRY(ompi_connect_resolve(comm, root, intercomm, &local));
    int error = local->rank == root ? check(programs) : MPI_SUCCESS;
    const int count = local->rank == root && !error ? programs->count : 0;
    if (count > 0)
        error = start_children(programs, &answer, &meeting);
    answer.is_granted &= !error;
    const bool has_children = answer.is_granted;
    error = ompi_connect_ranks(local, root, error, &meeting, intercomm);
    const int later_error = give_codes(local, root, programs, count, &answer, codes);
    free(answer.text);
    /* The children may be waiting for parents that a fault has sent elsewhere. */
    if (has_children && error && ompi_engine.worker->job->tolerates_faults) {
        char world[24];
        snprintf(world, sizeof world, "%" PRIx64, meeting.other.world);
        free(ompi_ask("abandon", world, NULL).text);
    }
    if (!error && later_error)
        ompi_comm_free(intercomm);
    return error ? error : later_error;
}

int ompi_comm_spawn(const char *command, char *argv[], int maxprocs, MPI_Info info, int root,
                    MPI_Comm comm, MPI_Comm *intercomm, int array_of_errcodes[])
{
    const struct programs program = {1, (char *const *)&command, &argv, &maxprocs, &info};
    return spawn(&program, root, comm, intercomm, array_of_errcodes);
}

int ompi_comm_spawn_multiple(int count, char *array_of_commands[], char **array_of_argv[],
                             const int array_of_maxprocs[], const MPI_Info array_of_info[],
                             int root, MPI_Comm comm, MPI_Comm *intercomm, int array_of_errcodes[])
{
    const struct programs programs = {count, array_of_commands, array_of_argv, array_of_maxprocs,
                                      array_of_info};
    return spawn(&programs, root, comm, intercomm, array_of_errcodes);
}

/* The children's side */

static int meet_parent(const char *port_name, struct ompi_meeting *meeting)
{
    OMPI_TRY(ompi_meet_at_port(port_name, 0, meeting));
    free(ompi_ask("connected", NULL, NULL).text);
    return MPI_SUCCESS;
}

int ompi_parent_connect(void)
{
    if (!ompi_engine.worker->job->is_spawned)
        return MPI_SUCCESS;
    struct ompi_comm *world, *parent;
    struct ompi_meeting meeting = {0};
    struct ompi_answer port = {0};
    OMPI_TRY(ompi_comm_resolve(MPI_COMM_WORLD, "MPI_COMM_WORLD", &world));
    /* Of the programs that a spawned script runs in turn, only the first has parents. */
    if (world->rank == 0)
        port = ompi_ask("parent", NULL, NULL);
    const int error = port.is_granted ? meet_parent(port.text, &meeting) : MPI_SUCCESS;
    free(port.text);
    OMPI_TRY(error);
    OMPI_TRY(ompi_error_of(
        coll_bcast_by_messages(world->team, &port.is_granted, sizeof port.is_granted, 0)));
    if (!port.is_granted)
        return MPI_SUCCESS;
    OMPI_TRY(ompi_connect_ranks(world, 0, MPI_SUCCESS, &meeting, &parent_comm));
    OMPI_TRY(ompi_comm_resolve(parent_comm, "parent", &parent));
    snprintf(parent->name, sizeof parent->name, "MPI_COMM_PARENT");
    return MPI_SUCCESS;
}

void ompi_parent_forget(MPI_Comm freed)
{
    if (freed == parent_comm)
        parent_comm = MPI_COMM_NULL;
}

int ompi_comm_get_parent(MPI_Comm *parent)
{
    OMPI_REQUIRE_POINTER(parent);
    *parent = parent_comm;
    return MPI_SUCCESS;
}
