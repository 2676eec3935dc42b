/* orted: the daemon that mpirun starts on each other host of a job. */
#include "config.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "orte/daemon/daemon.h"
#include "orte/daemon/tree.h"
#include "orte/map/bind.h"

/* For when the network fails so early that neither a heartbeat nor end of file can tell. */
enum { BRIEFING_WAIT_MS = 60 * 1000, JOB_WAIT_SECONDS = 30 * 60 };

static const char usage[] = "Usage: orted --release VERSION [--host-variable NAME]\n"
                            "mpirun starts this daemon on each host of a job; see orted(1).\n";

static struct orte_bytes briefing_bytes; /* which the briefing points into */
static struct orte_briefing briefing;
static struct event *lifeline;

static bool read_exactly(struct orte_bytes *bytes, size_t length)
{
    while (bytes->length < length) {
        char chunk[4096];
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, BRIEFING_WAIT_MS) == 0)
            return false;
        const ssize_t got =
            read(STDIN_FILENO, chunk, opal_min(sizeof chunk, length - bytes->length));
        if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
            return false;
        orte_put(bytes, chunk, got > 0 ? (size_t)got : 0);
    }
    return true;
}

static bool read_briefing(void)
{
    uint32_t length;
    if (!read_exactly(&briefing_bytes, sizeof length))
        return false;
    memcpy(&length, briefing_bytes.data, sizeof length);
    if (length > ORTE_BRIEFING_MAX || !read_exactly(&briefing_bytes, sizeof length + length))
        return false;
    struct orte_reader reader = {.at = briefing_bytes.data + sizeof length, .left = length};
    orte_decode_briefing(&reader, &briefing);
    return !reader.damaged;
}

static bool find_own_host(const char *variable)
{
    const char *name = variable ? getenv(variable) : briefing.hosts[0];
    for (uint32_t i = 0; name && briefing.hosts[i]; i++)
        if (strcmp(briefing.hosts[i], name) == 0)
            orte_daemon.host = briefing.first_host + i;
    return orte_daemon.host > 0;
}

static void on_hosts(uint32_t host, struct orte_reader *message)
{
    /* From now on the job does not depend on the agent's connection. */
    event_del(lifeline);
    orte_daemon_on_hosts(host, message);
}

static void on_signal(int signal)
{
    if (signal != SIGINT && signal != SIGTERM && signal != SIGHUP)
        return;
    if (orte_daemon_is_started() && !orte_daemon.terms.tolerates_faults)
        orte_fail(ORTE_EXIT_FAILURE, "the daemon on %s got signal %d (%s)",
                  orte_host_name(orte_daemon.host), signal, strsignal(signal));
    else
        event_base_loopbreak(orte_daemon.base);
}

/* mpirun sends nothing more, so this is the end of the input or of our patience. */
static void on_lifeline(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    event_base_loopbreak(orte_daemon.base);
}

static int serve(void)
{
    static const struct orte_role role = {.handlers = {[ORTE_HOSTS] = on_hosts},
                                          .signalled = on_signal};
    orte_daemon.role = &role;
    orte_daemon.terms = briefing.terms;
    for (char **setting = briefing.settings; *setting; setting++)
        orte_must(putenv(*setting) == 0 ? *setting : NULL);
    if (mca_init() != WEFT_OK)
        return ORTE_EXIT_FAILURE;
    struct opal_reason reason;
    const char *contact;
    if (orte_daemon_open(briefing.binding, &reason) != WEFT_OK ||
        orte_tree_open(&contact, &reason) != WEFT_OK) {
        opal_log("%s", reason.text);
        return ORTE_EXIT_FAILURE;
    }

    struct orte_hello hello = {orte_daemon.host, orte_machine_shape(orte_daemon.machine), ""};
    snprintf(hello.contact, sizeof hello.contact, "%s", contact);
    struct orte_bytes line = {0};
    orte_encode_hello(&line, &hello);
    const bool answered = fputs(line.data, stdout) >= 0 && fflush(stdout) == 0;
    orte_bytes_free(&line);

    lifeline = orte_watch(STDIN_FILENO, EV_READ, on_lifeline, NULL);
    orte_arm(lifeline, JOB_WAIT_SECONDS);
    if (answered)
        event_base_dispatch(orte_daemon.base);
    orte_daemon_close();
    return answered ? 0 : ORTE_EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    opal_log_set_prefix("orted on %s", opal_hostname());
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("orted (Weft) " PACKAGE_VERSION) < 0;
    if (argc == 2 && strcmp(argv[1], "--help") == 0)
        return fputs(usage, stdout) < 0;
    const bool names_release = argc >= 3 && strcmp(argv[1], "--release") == 0;
    if (names_release && strcmp(argv[2], PACKAGE_VERSION) != 0) {
        opal_log("this is Weft %s, but mpirun is from Weft %s. Install one release on all hosts, "
                 "or choose it with --prefix.",
                 PACKAGE_VERSION, argv[2]);
        return ORTE_EXIT_FAILURE;
    }
    const char *variable = argc == 5 && strcmp(argv[3], "--host-variable") == 0 ? argv[4] : NULL;
    if (!names_release || (argc != 3 && !variable)) {
        fputs(usage, stderr);
        return ORTE_EXIT_FAILURE;
    }
    if (!read_briefing()) {
        opal_log(
            "mpirun's instructions did not arrive whole on standard input. The launch agent "
            "must pass it on unchanged (no ssh -n, -f or -t), and no login script may read it.");
        return ORTE_EXIT_FAILURE;
    }
    if (!find_own_host(variable)) {
        opal_log("%s names none of the job's hosts. List them as the batch system does.", variable);
        return ORTE_EXIT_FAILURE;
    }
    return serve();
}
