#include "ompi/dynamic/connect.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mca/base/globals.h"
#include "mca/base/value.h"
#include "mca/pml/joined.h"
#include "ompi/dynamic/dynamic.h"
#include "ompi/dynamic/parameters.h"
#include "ompi/dynamic/port.h"
#include "opal/clock.h"
#include "opal/service.h"

enum { MAGIC = 0x544f5057, VERSION = 1 };

/* What each root sends. The contact is cut to its size, and the parameters follow it. */
struct greeting {
    uint32_t magic, version;
    uint64_t nonce;
    struct pml_contact contact;
    struct ompi_parameters parameters;
};

/* Stands among errnos, and has its reason in the meeting. */
enum { OTHER_PARAMETERS = -1 };

/* The socket */

enum direction { RECEIVE, SEND };

static void on_ready(void *is_ready)
{
    ompi_news_begin();
    *(bool *)is_ready = true;
    ompi_news_end();
}

static bool is_set(void *flag)
{
    return *(const bool *)flag;
}

/* Returns 0 or an errno. The socket may be the program's, and a blocking one. */
static int transfer(int fd, enum direction direction, void *bytes, size_t length, uint64_t deadline)
{
    for (size_t done = 0; done < length;) {
        char *at = (char *)bytes + done;
        const ssize_t moved = direction == RECEIVE
                                  ? recv(fd, at, length - done, MSG_DONTWAIT)
                                  : send(fd, at, length - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR))
            return moved == 0 ? EPIPE : errno;
        if (moved > 0) {
            done += (size_t)moved;
            continue;
        }
        bool is_ready = false;
        struct opal_watch *watch = opal_watch_begin(fd, direction == SEND, on_ready, &is_ready);
        if (!watch)
            return ENOMEM;
        const bool is_in_time = ompi_await(is_set, &is_ready, deadline);
        opal_watch_end(watch);
        if (!is_in_time)
            return ETIME;
    }
    return 0;
}

static int send_greeting(int fd, struct greeting *greeting)
{
    const size_t length = offsetof(struct greeting, contact) + greeting->contact.size;
    const int error = transfer(fd, SEND, greeting, length, 0);
    return error ? error
                 : transfer(fd, SEND, &greeting->parameters, sizeof greeting->parameters, 0);
}

static int receive_greeting(int fd, struct greeting *greeting, uint64_t deadline)
{
    const size_t head = offsetof(struct greeting, contact.host);
    int error = transfer(fd, RECEIVE, greeting, head, deadline);
    if (error != 0)
        return error;
    const size_t size = greeting->contact.size;
    if (greeting->magic != MAGIC || greeting->version != VERSION ||
        size < offsetof(struct pml_contact, address) || size > sizeof greeting->contact)
        return EPROTO;
    error = transfer(fd, RECEIVE, (char *)greeting + head, size - sizeof greeting->contact.size, 0);
    if (error == 0)
        error = transfer(fd, RECEIVE, &greeting->parameters, sizeof greeting->parameters, 0);
    greeting->parameters.text[sizeof greeting->parameters.text - 1] = '\0';
    return error;
}

/* The roots' meeting */

static void end_meeting(struct ompi_meeting *meeting)
{
    if (meeting->has_met)
        pml_release_world(ompi_engine.worker, meeting->other.world);
    meeting->has_met = false;
}

/* Returns 0 or an errno. A caller speaks second. Until then it may give up, and the other side
 * takes the next caller; from then on both are bound to go on. */
static int greet(int fd, bool is_caller, uint64_t deadline, enum mca_reach reach,
                 struct ompi_meeting *meeting)
{
    struct greeting ours = {.magic = MAGIC, .version = VERSION}, theirs;
    opal_random(&ours.nonce, sizeof ours.nonce);
    pml_describe_self(ompi_engine.worker, reach, &ours.contact);
    ompi_parameters_describe(&ours.parameters);
    int error = is_caller ? 0 : send_greeting(fd, &ours);
    if (error == 0)
        error = receive_greeting(fd, &theirs, deadline);
    if (error == 0 && is_caller)
        error = send_greeting(fd, &ours);
    if (error == 0 &&
        !ompi_parameters_match(&ours.parameters, &theirs.parameters, &meeting->difference))
        error = OTHER_PARAMETERS;
    struct opal_name other;
    if (error == 0 && pml_join(ompi_engine.worker, &theirs.contact, &other) != WEFT_OK)
        error = EPROTO;
    end_meeting(meeting);
    if (error == 0)
        *meeting = (struct ompi_meeting){
            .has_met = true, .other = other, .nonce = ours.nonce ^ theirs.nonce};
    return error;
}

/* Two on one host open no network transport. */
static int meet(int fd, bool is_caller, uint64_t deadline, struct ompi_meeting *meeting)
{
    struct pml_worker *worker = ompi_engine.worker;
    const int error = greet(fd, is_caller, deadline, MCA_REACH_HOST, meeting);
    if (error != 0 || meeting->other.world == worker->job->self.world ||
        pml_is_local(worker, meeting->other))
        return error;
    return greet(fd, is_caller, 0, MCA_REACH_NETWORK, meeting);
}

static const char *explain(int error, const struct ompi_meeting *meeting)
{
    if (error == OTHER_PARAMETERS)
        return meeting->difference.text;
    return error == EPROTO ? "the other side is not this release of Weft"
                           : opal_socket_error_text(error);
}

int ompi_meet_caller(const char *port_name, uint64_t deadline, const struct ompi_answer *answer,
                     struct ompi_meeting *meeting)
{
    for (int fd = 0; fd >= 0 && !meeting->has_met;) {
        OMPI_TRY(ompi_port_take(port_name, deadline, answer, &fd));
        const int error = fd >= 0 ? meet(fd, false, 0, meeting) : 0;
        if (fd >= 0)
            close(fd);
        OMPI_REQUIRE(error != ENOMEM, MPI_ERR_NO_MEM, "out of memory");
    }
    return MPI_SUCCESS;
}

int ompi_meet_at_port(const char *port_name, uint64_t deadline, struct ompi_meeting *meeting)
{
    int fd;
    OMPI_TRY(ompi_port_dial(port_name, deadline, &fd));
    const int error = meet(fd, true, deadline, meeting);
    close(fd);
    OMPI_REQUIRE(error != ETIME, MPI_ERR_PORT,
                 "the port is open, but nobody accepted within the timeout. The info key "
                 "\"timeout\" and the parameter mpi_port_timeout set it");
    OMPI_REQUIRE(error != OTHER_PARAMETERS, MPI_ERR_PORT, "%s", explain(error, meeting));
    OMPI_REQUIRE(error == 0, MPI_ERR_PORT, "the port was closed before it accepted us (%s)",
                 explain(error, meeting));
    return MPI_SUCCESS;
}

/* All ranks */

static int share_error(struct ompi_comm *comm, int root, int error)
{
    struct {
        int error;
        char reason[OPAL_REASON_MAX];
    } outcome = {error, ""};
    if (error)
        snprintf(outcome.reason, sizeof outcome.reason, "%s", ompi_reason());
    OMPI_TRY(ompi_error_of(coll_bcast_by_messages(comm->team, &outcome, sizeof outcome, root)));
    OMPI_REQUIRE(!outcome.error, outcome.error, "%s", outcome.reason);
    return MPI_SUCCESS;
}

int ompi_connect_ranks(struct ompi_comm *comm, int root, int error, struct ompi_meeting *meeting,
                       MPI_Comm *intercomm)
{
    struct pml_team *team = NULL;
    char name[32];
    snprintf(name, sizeof name, "port %" PRIx64, meeting->nonce);
    error = share_error(comm, root, error);
    /* The other side's root waits for ours, even if a rank of this side has died meanwhile. */
    const bool goes_on = !error || (meeting->has_met && comm->team->error != WEFT_OK);
    const weft_status status =
        !goes_on ? WEFT_OK : team_create_inter_with(comm->team, root, meeting->other, name, &team);
    end_meeting(meeting);
    if (status == WEFT_ERR_INVALID)
        error = ompi_fail(MPI_ERR_COMM, "the two groups have a member in common");
    OMPI_TRY(ompi_with_reason(error ? error : ompi_error_of(status)));
    return ompi_comm_of_team(team, comm, intercomm, NULL);
}

int ompi_connect_resolve(MPI_Comm handle, int root, MPI_Comm *result, struct ompi_comm **comm)
{
    OMPI_TRY(ompi_comm_resolve(handle, "comm", comm));
    OMPI_TRY(ompi_comm_clear_result(result, "the pointer for the communicator"));
    OMPI_REQUIRE_INTRA(*comm);
    OMPI_REQUIRE_BELOW(root, (*comm)->peers, MPI_ERR_ROOT);
    return MPI_SUCCESS;
}

/* The calls */

/* 0 seconds stand for no limit. */
static int read_deadline(MPI_Info info, double seconds, uint64_t *deadline)
{
    const struct ompi_info *hints;
    OMPI_TRY(ompi_info_resolve(info, &hints));
    const char *text = ompi_info_value(hints, "timeout");
    const struct mca_param timeout = {.type = MCA_SECONDS, .value = &seconds};
    struct opal_reason reason;
    OMPI_REQUIRE(!text || mca_value_parse(&timeout, text, &reason) == WEFT_OK, MPI_ERR_INFO_VALUE,
                 "the info key \"timeout\" is \"%.100s\": %s", text, reason.text);
    *deadline = seconds > 0 && seconds < 1e9 ? opal_now_ns() + (uint64_t)(seconds * 1e9) : 0;
    return MPI_SUCCESS;
}

static int meet_as_root(const char *port_name, MPI_Info info, bool is_caller,
                        struct ompi_meeting *meeting)
{
    uint64_t deadline;
    OMPI_TRY(read_deadline(info, is_caller ? mca_globals.port_timeout : 0, &deadline));
    return is_caller ? ompi_meet_at_port(port_name, deadline, meeting)
                     : ompi_meet_caller(port_name, deadline, NULL, meeting);
}

static int accept_or_connect(const char *port_name, MPI_Info info, int root, MPI_Comm comm,
                             MPI_Comm *newcomm, bool is_caller)
{
    struct ompi_comm *local;
    struct ompi_meeting meeting = {0};
    OMPI_TRY(ompi_connect_resolve(comm, root, newcomm, &local));
    const int error =
        local->rank == root ? meet_as_root(port_name, info, is_caller, &meeting) : MPI_SUCCESS;
    return ompi_connect_ranks(local, root, error, &meeting, newcomm);
}

int ompi_comm_accept(const char *port_name, MPI_Info info, int root, MPI_Comm comm,
                     MPI_Comm *newcomm)
{
    return accept_or_connect(port_name, info, root, comm, newcomm, false);
}

int ompi_comm_connect(const char *port_name, MPI_Info info, int root, MPI_Comm comm,
                      MPI_Comm *newcomm)
{
    return accept_or_connect(port_name, info, root, comm, newcomm, true);
}

int ompi_comm_join(int fd, MPI_Comm *intercomm)
{
    struct ompi_comm *self;
    struct ompi_meeting meeting = {0};
    OMPI_REQUIRE_INITIALIZED();
    OMPI_TRY(ompi_connect_resolve(MPI_COMM_SELF, 0, intercomm, &self));
    const int failure = meet(fd, false, 0, &meeting);
    const bool is_no_socket = failure == EBADF || failure == ENOTSOCK || failure == ENOTCONN;
    const int error = failure == 0
                          ? MPI_SUCCESS
                          : ompi_fail(is_no_socket ? MPI_ERR_ARG : MPI_ERR_OTHER,
                                      "cannot join over fd %d: %s", fd, explain(failure, &meeting));
    return ompi_connect_ranks(self, 0, error, &meeting, intercomm);
}

/* Disconnecting */

static bool has_other_worlds(const struct pml_group *group)
{
    return group->span_count > 1 || group->spans[0].world != ompi_engine.worker->job->self.world;
}

bool ompi_comm_is_joined(const struct ompi_comm *comm)
{
    return has_other_worlds(comm->group) || has_other_worlds(comm->targets);
}

/* mpirun would end a job together with the one that spawned it. */
static void tell_mpirun(const struct pml_group *group)
{
    for (int i = 0; i < group->span_count && opal_job_has_mpirun(); i++) {
        char world[24];
        snprintf(world, sizeof world, "%" PRIx64, group->spans[i].world);
        if (pml_is_released(ompi_engine.worker, group->spans[i].world))
            free(ompi_ask("disconnect", world, NULL).text);
    }
}

void ompi_part_from(const struct pml_group *group, const struct pml_group *targets)
{
    pml_flush_released(ompi_engine.worker);
    tell_mpirun(group);
    if (targets != group)
        tell_mpirun(targets);
}
