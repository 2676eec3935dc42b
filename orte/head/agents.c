/* Runs the commands that start daemons. Each gets the briefing on its standard input, and each of
 * its daemons answers with a line on its standard output. */
#include "config.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mca/plm/plm.h"
#include "orte/daemon/child.h"
#include "orte/daemon/environment.h"
#include "orte/daemon/guardian.h"
#include "orte/head/head.h"

enum { LINE_MAX_BYTES = 4096, SAID_MAX = 2048, HOSTS_LISTED = 32 };
/* The deadline is counted in ticks, so that the time for which mpirun is stopped costs one. */
enum { TICKS_PER_TIMEOUT = 10 };

struct stream {
    struct agent *agent;
    struct event *event;     /* NULL once closed */
    struct orte_bytes bytes; /* yet to be written, or an unfinished line */
};

struct agent {
    struct opal_list link;
    struct plm_command command;
    struct orte_words argv, env;
    pid_t process;            /* 0 once ended */
    bool is_current;          /* its hosts are among those that are starting */
    uint32_t first_host;      /* counted from the first of those */
    size_t awaited;           /* daemons yet to answer */
    struct stream streams[3]; /* its standard streams */
    struct orte_bytes said;   /* the last of its errors, until its daemons answer */
};

static const struct plm_ops *plm;
static struct plm_limits limits;
static char *daemon_path;
static struct opal_list agents = {&agents, &agents};
static size_t running;

/* The hosts that are starting. */
static struct orte_host *starting;
static struct plm_host *hosts;
static char **contacts;
static uint32_t first_number, host_count, next_host, answered;
static void (*after_start)(const char *failure);
static size_t logging_in;
static struct event *tick;
static unsigned quiet_ticks;

static void launch_more(void);
static void finish_start(const char *failure);

static struct agent *agent_of(struct opal_list *link)
{
    return opal_container_of(link, struct agent, link);
}

static void add_word(struct plm_command *command, const char *word)
{
    orte_words_add(&opal_container_of(command, struct agent, command)->argv,
                   orte_must(strdup(word)));
}

static void set_variable(struct plm_command *command, const char *entry)
{
    orte_env_set(&opal_container_of(command, struct agent, command)->env, orte_must(strdup(entry)));
}

static char *find_program(const char *name)
{
    return orte_find_program(name, getenv("PATH"), ".");
}

static bool can_run(const char *name)
{
    char *path = find_program(name);
    const bool found = path != NULL;
    free(path);
    return found;
}

/* The hosts in [first, end) whose daemons have not answered. */
static void print_silent_hosts(struct orte_bytes *text, size_t first, size_t end)
{
    size_t count = 0;
    for (size_t host = first; host < end; host++)
        if (!contacts[host] && count++ < HOSTS_LISTED)
            orte_print(text, "%s%s", count > 1 ? ", " : "", hosts[host].name);
    if (count > HOSTS_LISTED)
        orte_print(text, " and %zu more", count - HOSTS_LISTED);
}

static void print_evidence(struct orte_bytes *text, const struct agent *agent)
{
    orte_print(text, "\n  command:");
    for (size_t i = 0; i < agent->argv.count; i++) {
        const char *word = agent->argv.words[i];
        orte_print(text, strchr(word, ' ') ? " \"%.300s\"" : " %.300s", word);
    }
    for (const char *line = agent->said.data; line && *line; line += strspn(line, "\r\n")) {
        const size_t length = strcspn(line, "\r\n");
        if (length > 0)
            orte_print(text, "\n  it said: %.*s", (int)length, line);
        line += length;
    }
}

static void on_tick(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    if (++quiet_ticks < TICKS_PER_TIMEOUT) {
        orte_arm(tick, limits.timeout / TICKS_PER_TIMEOUT);
        return;
    }
    struct opal_list *first = agents.next;
    while (!agent_of(first)->is_current || agent_of(first)->awaited == 0)
        first = first->next;
    struct orte_bytes text = {0};
    orte_print(&text, "no daemon started on ");
    print_silent_hosts(&text, 0, next_host);
    orte_print(&text,
               " within %g s. Check that the command below runs without asking anything, and that "
               "no firewall is in its way. For slow logins raise %s.",
               limits.timeout, limits.timeout_name);
    print_evidence(&text, agent_of(first));
    finish_start(text.data);
    orte_bytes_free(&text);
}

static void note_progress(void)
{
    quiet_ticks = 0;
    if (limits.timeout > 0 && logging_in > 0)
        orte_arm(tick, limits.timeout / TICKS_PER_TIMEOUT);
    else
        event_del(tick);
}

static void take_hello(struct agent *agent, const struct orte_hello *hello)
{
    const uint32_t host = hello->host - first_number;
    if (!agent->is_current || host < agent->first_host ||
        host - agent->first_host >= agent->command.host_count || contacts[host] ||
        orte_head_is_ending())
        return;
    contacts[host] = orte_must(strdup(hello->contact));
    starting[host].shape = hello->shape;
    opal_trace(mca_verbosity("plm"), 5, "the daemon on %s is at %s", hosts[host].name,
               hello->contact);
    if (--agent->awaited == 0) {
        logging_in--;
        if (agent->said.length > 0)
            orte_output_say("%s", agent->said.data);
        orte_bytes_free(&agent->said);
        orte_words_free(&agent->argv);
    }
    launch_more();
    if (agent->is_current && ++answered == host_count)
        finish_start(NULL);
}

static void take_line(struct stream *stream, const char *line, size_t length)
{
    struct agent *agent = stream->agent;
    const bool is_output = stream == &agent->streams[STDOUT_FILENO];
    struct orte_hello hello;
    const char *noise = agent->command.noise;
    if (length == 0 || (noise && memmem(line, length, noise, strlen(noise))))
        return;
    if (is_output && orte_decode_hello(line, length, &hello)) {
        take_hello(agent, &hello);
    } else if (agent->awaited > 0) {
        orte_print(&agent->said, "%.*s\n", (int)length, line);
        if (agent->said.length > SAID_MAX)
            orte_drop_front(&agent->said, agent->said.length - SAID_MAX);
    } else if (!orte_head_is_ending() || mca_verbosity("plm") > 0) {
        orte_output_say("%.*s\n", (int)length, line);
    }
}

static void close_stream(struct stream *stream)
{
    if (!stream->event)
        return;
    const int fd = event_get_fd(stream->event);
    event_free(stream->event);
    stream->event = NULL;
    close(fd);
    orte_bytes_free(&stream->bytes);
}

/* Returns whether there may be more. */
static bool read_lines(struct stream *stream)
{
    char chunk[LINE_MAX_BYTES];
    const ssize_t got = read(event_get_fd(stream->event), chunk, sizeof chunk);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    struct orte_bytes *bytes = &stream->bytes;
    orte_put(bytes, chunk, got > 0 ? (size_t)got : 0);
    if (got <= 0 || (bytes->length > LINE_MAX_BYTES && !memchr(bytes->data, '\n', bytes->length)))
        orte_put(bytes, "\n", 1);
    for (const char *end; (end = memchr(bytes->data, '\n', bytes->length));) {
        take_line(stream, bytes->data, (size_t)(end - bytes->data));
        orte_drop_front(bytes, (size_t)(end - bytes->data) + 1);
    }
    if (got <= 0)
        close_stream(stream);
    return got > 0;
}

static void on_readable(evutil_socket_t fd, short what, void *stream)
{
    (void)fd, (void)what;
    read_lines(stream);
}

/* The pipe stays open afterwards: its end tells a daemon without a job that none will come. */
static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct stream *stream = argument;
    const ssize_t written = write(fd, stream->bytes.data, stream->bytes.length);
    if (written > 0)
        orte_drop_front(&stream->bytes, (size_t)written);
    if (stream->bytes.length == 0 || (written < 0 && errno != EAGAIN && errno != EINTR)) {
        event_del(stream->event);
        orte_bytes_free(&stream->bytes);
    }
}

static void write_briefing(struct agent *agent)
{
    struct orte_briefing briefing = {.terms = orte_daemon.terms,
                                     .binding = orte_head_plan()->binding,
                                     .settings = orte_head_plan()->settings,
                                     .first_host = first_number + agent->first_host,
                                     .hosts = orte_new(agent->awaited + 1, sizeof(char *))};
    for (size_t i = 0; i < agent->awaited; i++)
        briefing.hosts[i] = (char *)hosts[agent->first_host + i].name;
    struct orte_bytes body = {0};
    orte_encode_briefing(&body, &briefing);
    orte_put_number(&agent->streams[STDIN_FILENO].bytes, (uint32_t)body.length);
    orte_put(&agent->streams[STDIN_FILENO].bytes, body.data, body.length);
    orte_bytes_free(&body);
    free(briefing.hosts);
}

/* Returns the agent's end of the pipe, or -1. */
static int open_stream(struct agent *agent, int fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    struct stream *stream = &agent->streams[fd];
    const bool is_input = fd == STDIN_FILENO;
    evutil_make_socket_nonblocking(ends[is_input]);
    stream->agent = agent;
    stream->event = orte_watch(ends[is_input], is_input ? EV_WRITE : EV_READ,
                               is_input ? on_writable : on_readable, stream);
    return ends[!is_input];
}

static weft_status run(struct agent *agent, struct opal_reason *reason)
{
    char *path = find_program(agent->argv.words[0]);
    struct orte_child child = {.path = path ? path : agent->argv.words[0],
                               .argv = agent->argv.words,
                               .env = agent->env.words,
                               .detach = true};
    const char *step = "pipe";
    int opened = 0;
    while (opened < 3 && (child.fds[opened] = open_stream(agent, opened)) >= 0)
        opened++;
    const pid_t process = opened == 3 ? orte_child_start(&child, &step) : -1;
    const int error = errno;
    while (opened > 0)
        close(child.fds[--opened]);
    free(path);
    if (process < 0)
        return opal_fail(reason, WEFT_ERR_SYSTEM, "cannot run %s: %s: %s.%s", child.argv[0], step,
                         strerror(error), orte_advice_on(error));
    agent->process = process;
    return WEFT_OK;
}

static weft_status launch_one(struct agent *agent, struct opal_reason *reason)
{
    const char *const daemon[] = {daemon_path, "--release", PACKAGE_VERSION, NULL};
    agent->command = (struct plm_command){
        .add_word = add_word, .set_variable = set_variable, .can_run = can_run};
    agent->first_host = next_host;
    agent->env.words = orte_new(1, sizeof(char *));
    for (char **entry = environ; *entry; entry++)
        orte_words_add(&agent->env, orte_must(strdup(*entry)));
    weft_status status =
        plm->compose(&hosts[next_host], host_count - next_host, daemon, &agent->command, reason);
    if (status == WEFT_OK) {
        agent->awaited = agent->command.host_count;
        write_briefing(agent);
        status = run(agent, reason);
    }
    orte_words_free(&agent->env);
    return status;
}

static void launch_more(void)
{
    while (next_host < host_count && logging_in < limits.concurrency) {
        struct agent *agent = orte_new(1, sizeof *agent);
        agent->is_current = true;
        opal_list_append(&agents, &agent->link);
        struct opal_reason reason;
        if (launch_one(agent, &reason) != WEFT_OK) {
            char *text =
                orte_format("cannot start a daemon on %s: %s", hosts[next_host].name, reason.text);
            finish_start(text);
            free(text);
            return;
        }
        if (mca_verbosity("plm") >= 5) {
            struct orte_bytes text = {0};
            print_evidence(&text, agent);
            opal_log("starting the daemon on %s%s", hosts[next_host].name, text.data);
            orte_bytes_free(&text);
        }
        next_host += (uint32_t)agent->awaited;
        logging_in++;
        running++;
    }
    event_base_update_cache_time(orte_daemon.base);
    note_progress();
}

static void dismiss(struct agent *agent)
{
    close_stream(&agent->streams[STDIN_FILENO]);
    if (agent->process && agent->awaited > 0)
        kill(-agent->process, SIGTERM);
}

static void finish_start(const char *failure)
{
    event_del(tick);
    opal_list_for_each (link, &agents) {
        if (failure && agent_of(link)->is_current)
            dismiss(agent_of(link));
        agent_of(link)->is_current = false;
    }
    after_start(failure);
}

/* False after it has reported the failure. */
static bool choose_launcher(void)
{
    struct mca_selection selection;
    if (mca_select("plm", &selection) != WEFT_OK) {
        finish_start("");
        return false;
    }
    for (size_t i = 0; i < selection.count && !plm; i++) {
        const struct plm_ops *ops = selection.components[i]->ops;
        plm = ops->applies(&limits) ? ops : NULL;
    }
    if (plm)
        return true;
    char *text = orte_format("cannot start a daemon on %s: no launcher that the parameter plm "
                             "allows applies here. Try --mca plm ssh.",
                             starting->name);
    finish_start(text);
    free(text);
    return false;
}

void orte_agents_start(struct orte_host *added, uint32_t first, uint32_t count,
                       char **added_contacts, void (*done)(const char *failure))
{
    starting = added;
    contacts = added_contacts;
    first_number = first;
    host_count = count;
    after_start = done;
    logging_in = next_host = answered = 0;
    if (!tick) {
        tick = orte_timer(on_tick, NULL);
        daemon_path = orte_format("%s/" WEFT_BINDIR_IN_PREFIX "/orted", orte_head_plan()->prefix);
    }
    free(hosts);
    hosts = orte_new(count, sizeof *hosts);
    for (uint32_t i = 0; i < count; i++)
        hosts[i] = (struct plm_host){added[i].name, added[i].login, added[i].port, added[i].part};
    if (plm || choose_launcher())
        launch_more();
}

static void report_early_end(const struct agent *agent, int wait_status)
{
    struct orte_bytes text = {0};
    const size_t end = agent->first_host + agent->command.host_count;
    orte_print(&text, "cannot start a daemon on ");
    if (agent->awaited == 0) {
        orte_print(&text, "%s", hosts[agent->first_host].name);
        orte_print(&text, "%s: the launch agent ",
                   end > agent->first_host + 1 ? " and others" : "");
    } else {
        print_silent_hosts(&text, agent->first_host, end);
        orte_print(&text, ": %s ", basename(agent->argv.words[0]));
    }
    orte_print_ending(&text, wait_status);
    if (agent->said.data && strstr(agent->said.data, daemon_path))
        orte_print(&text,
                   ". Install Weft so that %s exists there, or say where it is with --prefix",
                   daemon_path);
    if (agent->awaited > 0)
        print_evidence(&text, agent);
    finish_start(text.data);
    orte_bytes_free(&text);
}

void orte_agents_reaped(pid_t process, int wait_status)
{
    struct opal_list *link = agents.next;
    while (link != &agents && agent_of(link)->process != process)
        link = link->next;
    if (link == &agents)
        return;
    struct agent *agent = agent_of(link);
    agent->process = 0;
    running--;
    orte_guardian_forget(process);
    for (int fd = STDERR_FILENO; fd >= STDOUT_FILENO; fd--)
        for (int i = 0; i < 64 && agent->streams[fd].event && read_lines(&agent->streams[fd]); i++)
            continue;
    /* Once a daemon is in the tree, its links and heartbeats tell whether it lives. */
    if (agent->is_current)
        report_early_end(agent, wait_status);
    orte_head_check_exit();
}

void orte_agents_dismiss(void)
{
    if (tick)
        event_del(tick);
    opal_list_for_each (link, &agents) {
        dismiss(agent_of(link));
        agent_of(link)->is_current = false;
    }
}

bool orte_agents_are_gone(void)
{
    return running == 0;
}
