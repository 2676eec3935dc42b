/* Each trial opens a module on both hosts, with this file in the place of the engine, so it proves
 * what a job would do. The two hosts talk through the launcher. */
#include "mca/btl/openib/prove.h"

#include <stdlib.h>
#include <unistd.h>

#include "mca/btl/base/base.h"
#include "mca/btl/openib/endpoint.h"
#include "opal/clock.h"
#include "opal/job/job.h"

extern const struct mca_component mca_btl_openib_component;

enum { PATTERN_BYTES = 64 * 1024, CONNECT_SECONDS = 2, TRIAL_SECONDS = 15, LETTER_SECONDS = 120 };

/* One setting that differs from the user's, on both hosts. */
enum setting { AS_IT_IS, MTU, PKEY, GID_INDEX, MANAGER };
struct variation {
    enum setting setting;
    int value;
};

/* A request for a trial, or the answer to one. */
struct letter {
    bool is_last;
    struct variation variation;
    char name[sizeof((struct openib_local_port *)NULL)->name]; /* of the port under test */
    struct openib_port port;

    struct opal_reason fault; /* empty if the rest holds */
    struct openib_address address;
    struct opal_key key;
    struct btl_key region;
    uint64_t pattern;
};

static const char *const managers[] = {"udcm", "rdmacm"};
static const struct opal_job *job;
static struct opal_name other;
static uint8_t pattern[PATTERN_BYTES];

static struct trial {
    struct btl_owner owner;
    struct btl_module *module;
    struct btl_endpoint *endpoint; /* while it is attached */
    struct btl_region *region;
    bool echoes, has_echo, has_read;
    struct opal_reason fault;
} trial;

/* The engine's part */

static bool deliver(struct btl_endpoint *endpoint, struct btl_envelope envelope, const void *body)
{
    if (trial.echoes)
        endpoint->send(endpoint, envelope, body);
    else if (memcmp(body, pattern, opal_min(btl_length(envelope), sizeof pattern)) != 0)
        opal_fail(&trial.fault, WEFT_OK, "a message came back damaged");
    trial.has_echo = true;
    return true;
}

static void note_read(struct btl_transfer *transfer, weft_status status)
{
    trial.has_read = true;
    if (!trial.fault.text[0] &&
        (status != WEFT_OK || memcmp(transfer->local, pattern, transfer->length) != 0))
        opal_fail(&trial.fault, WEFT_OK, "an RDMA read failed or brought wrong bytes");
}

static void note_writable(struct btl_endpoint *endpoint)
{
    (void)endpoint;
}

static void note_closed(struct btl_endpoint *endpoint)
{
    (void)endpoint;
    trial.endpoint = NULL;
}

static void take_notices(struct btl_module *module)
{
    for (struct btl_notice notice; btl_take_notice(module->owner, &notice);) {
        if (notice.failure != WEFT_OK && !trial.fault.text[0])
            opal_fail(&trial.fault, WEFT_OK, "%s", notice.reason ? notice.reason : "it failed");
        if (notice.is_up && !trial.endpoint)
            module->ops->attach(trial.endpoint = notice.endpoint);
    }
}

static void build_proc(struct opal_proc_table *table, struct opal_proc *proc)
{
    (void)table, (void)proc;
}

static void make_progress(void)
{
    if (trial.module)
        take_notices(trial.module);
    if (!trial.module || !trial.endpoint || trial.module->ops->progress(trial.module) == 0)
        usleep(1000);
}

static void open_trial(const char *ports, struct variation variation, bool echoes)
{
    openib_settings.if_include = ports;
    openib_settings.if_exclude = "";
    int *const numbers[] = {[MTU] = &openib_settings.mtu,
                            [PKEY] = &openib_settings.pkey,
                            [GID_INDEX] = &openib_settings.gid_index};
    if (variation.setting == MANAGER)
        openib_settings.cpc_include = managers[variation.value == OPENIB_RDMACM];
    else if (variation.setting > AS_IT_IS && variation.setting < MANAGER)
        *numbers[variation.setting] = variation.value;
    trial = (struct trial){
        .echoes = echoes,
        .owner = {.self = job->self,
                  .trusts_peers = true,
                  .connect_timeout = CONNECT_SECONDS,
                  .peer_timeout = CONNECT_SECONDS,
                  .up = {deliver, NULL, note_writable, note_closed, take_notices},
                  .procs = {.proc_size = sizeof(struct opal_proc), .build = build_proc}}};
    opal_random(&trial.owner.key, sizeof trial.owner.key);
    if (btl_owner_init(&trial.owner) != WEFT_OK)
        opal_job_abort(1, "out of memory or descriptors");
    btl_module_open(&trial.owner, &mca_btl_openib_component, &trial.module, &trial.fault);
}

static void close_trial(const struct openib_settings *settings)
{
    atomic_store(&trial.owner.is_closing, true);
    if (trial.endpoint)
        trial.module->ops->disconnect(trial.endpoint);
    while (trial.endpoint)
        trial.module->ops->progress(trial.module);
    if (trial.region)
        trial.module->ops->withdraw(trial.module, trial.region);
    if (trial.module)
        btl_module_close(trial.module);
    trial.module = NULL;
    btl_owner_destroy(&trial.owner);
    openib_settings = *settings;
}

/* Letters */

static struct {
    unsigned sent, taken;
    atomic_bool has_come, gives_up;
    bool is_whole;
    struct letter letter;
} post;

static void send_letter(const struct letter *letter)
{
    char key[32];
    (void)snprintf(key, sizeof key, "openib-check-%u", post.sent++);
    opal_job_publish(key, letter, sizeof *letter);
}

static void note_letter(void *unused, weft_status status, const void *bytes, size_t length)
{
    (void)unused;
    post.is_whole = status == WEFT_OK && length == sizeof post.letter;
    if (post.is_whole)
        memcpy(&post.letter, bytes, length);
    atomic_store(&post.has_come, true);
}

/* False if the other host has fallen silent. */
static bool take_letter(struct letter *letter)
{
    char key[32];
    (void)snprintf(key, sizeof key, "openib-check-%u", post.taken++);
    const uint64_t end = opal_now_ns() + LETTER_SECONDS * UINT64_C(1000000000);
    atomic_store(&post.has_come, false);
    opal_job_await(other, key, &post.gives_up, note_letter, NULL);
    while (!atomic_load(&post.has_come)) {
        make_progress();
        atomic_store(&post.gives_up, opal_now_ns() > end);
    }
    *letter = post.letter;
    return post.is_whole;
}

/* The host that answers */

/* A module has room for few ports, so those that are likeliest to be meant come first. */
static void list_ports(const struct openib_survey *survey, const struct letter *request, char *list,
                       size_t size)
{
    size_t count = 0, length = 0;
    list[0] = '\0';
    for (int wanted = 2; wanted >= 0; wanted--)
        for (const struct openib_local_port *port = survey->ports;
             port < survey->ports + survey->count && count < OPENIB_RAILS_MAX; port++) {
            const int likelihood = openib_ports_share_network(&port->address, &request->port)
                                       ? 1 + (strcmp(port->name, request->name) == 0)
                                       : 0;
            if (port->status == WEFT_OK && likelihood == wanted)
                length += (size_t)snprintf(list + length, size - length, "%s%s", count++ ? "," : "",
                                           port->name);
        }
}

static bool answer_trials(const struct openib_survey *survey)
{
    const struct openib_settings settings = openib_settings;
    char ports[OPENIB_RAILS_MAX * sizeof survey->ports->name];
    struct letter letter;
    bool is_heard = take_letter(&letter);
    while (is_heard && !letter.is_last) {
        list_ports(survey, &letter, ports, sizeof ports);
        open_trial(ports[0] ? ports : settings.if_include, letter.variation, true);
        letter = (struct letter){.key = trial.owner.key};
        if (trial.module) {
            memcpy(&letter.address, trial.module->address, sizeof letter.address);
            if (trial.module->ops->expose(trial.module, pattern, sizeof pattern, BTL_ACCESS_READ,
                                          &letter.region, &trial.region) == WEFT_OK)
                letter.pattern = (uintptr_t)pattern;
        } else {
            letter.fault = trial.fault;
        }
        send_letter(&letter);
        is_heard = take_letter(&letter);
        close_trial(&settings);
    }
    return is_heard;
}

/* The host that tests */

static void progress_until(const bool *is_done, uint64_t end)
{
    while (!trial.fault.text[0] && !(is_done ? *is_done : trial.endpoint != NULL)) {
        make_progress();
        if (opal_now_ns() > end)
            opal_fail(&trial.fault, WEFT_OK, "it connects, but nothing comes back");
    }
}

static void exercise(const struct letter *answer, struct openib_text *reached)
{
    static uint8_t copy[PATTERN_BYTES];
    static struct btl_transfer read;
    const struct btl_ops *ops = trial.module->ops;
    struct btl_endpoint *endpoint;
    const struct opal_name name = {other.world, other.rank, 1};
    if (btl_endpoint_get(trial.module, name, 0, &endpoint) != WEFT_OK ||
        ops->connect(endpoint, &answer->key, &answer->address, sizeof answer->address) != WEFT_OK)
        opal_fail(&trial.fault, WEFT_OK,
                  "no port there is on its network and in its partition; the likeliest has %s",
                  openib_port_text(answer->address.ports).text);
    const uint64_t end = opal_now_ns() + TRIAL_SECONDS * UINT64_C(1000000000);
    progress_until(NULL, end);
    if (trial.fault.text[0])
        return;
    const struct openib_connection *connection = openib_endpoint_of(endpoint)->current;
    if (connection)
        *reached = connection->qps->peer_text;
    const size_t length = opal_min(endpoint->frame_limit, sizeof pattern);
    while (endpoint->send(endpoint, (struct btl_envelope){.head = btl_head(1, length)}, pattern) ==
               WEFT_BUSY &&
           opal_now_ns() < end)
        make_progress();
    progress_until(&trial.has_echo, end);
    if (!answer->pattern || trial.fault.text[0])
        return;
    read = (struct btl_transfer){.kind = BTL_READ,
                                 .local = memset(copy, 0, sizeof copy),
                                 .length = sizeof copy,
                                 .remote_address = answer->pattern,
                                 .key = answer->region,
                                 .done = note_read};
    ops->transfer(endpoint, &read);
    progress_until(&trial.has_read, end);
}

struct outcome {
    bool is_heard;
    struct opal_reason fault; /* empty if the port works */
    struct openib_text reached;
    uint16_t peer_pkey;
};

static struct outcome run_trial(const struct openib_local_port *port, struct variation variation)
{
    const struct openib_settings settings = openib_settings;
    struct letter letter = {.variation = variation, .port = port->address};
    memcpy(letter.name, port->name, sizeof letter.name);
    send_letter(&letter);
    struct outcome outcome = {.is_heard = take_letter(&letter)};
    outcome.fault = letter.fault;
    outcome.peer_pkey = letter.address.ports[0].pkey;
    if (!outcome.is_heard || letter.fault.text[0])
        return outcome;
    open_trial(port->name, variation, false);
    if (trial.module)
        exercise(&letter, &outcome.reached);
    outcome.fault = trial.fault;
    close_trial(&settings);
    return outcome;
}

static bool could_help(const struct openib_local_port *port, struct variation variation)
{
    const enum openib_link link = port->address.link;
    switch (variation.setting) {
    case MTU:
        return port->manager == OPENIB_UDCM && variation.value < port->address.mtu;
    case PKEY:
        return link == OPENIB_INFINIBAND && variation.value != 0;
    case GID_INDEX:
        return link != OPENIB_INFINIBAND && link != OPENIB_IWARP &&
               variation.value != port->gid_index;
    default:
        return link != OPENIB_IWARP && variation.value != (int)port->manager;
    }
}

static void print_variation(struct variation variation, FILE *out)
{
    (void)fputs("  it works with --mca btl_openib_", out);
    if (variation.setting == MTU)
        (void)fprintf(out, "mtu %zu", openib_mtu_bytes((uint8_t)variation.value));
    else if (variation.setting == PKEY)
        (void)fprintf(out, "pkey 0x%04x", (unsigned)variation.value);
    else if (variation.setting == GID_INDEX)
        (void)fprintf(out, "gid_index %d", variation.value);
    else
        (void)fprintf(out, "cpc_include %s", managers[variation.value]);
    (void)fputs("\n", out);
}

/* False if the other host has fallen silent. */
static bool prove_port(const struct openib_local_port *port, const char *host, FILE *out)
{
    struct outcome outcome = run_trial(port, (struct variation){AS_IT_IS, 0});
    if (outcome.is_heard && !outcome.fault.text[0])
        (void)fprintf(out, "%s reaches %s at %s: its data arrived intact\n", port->name, host,
                      outcome.reached.text);
    if (!outcome.is_heard || !outcome.fault.text[0])
        return outcome.is_heard;
    (void)fprintf(out, "%s does not reach %s: %s\n", port->name, host, outcome.fault.text);
    const struct variation variations[] = {{MTU, IBV_MTU_2048},
                                           {MTU, IBV_MTU_1024},
                                           {MTU, IBV_MTU_512},
                                           {PKEY, port->address.pkey & OPENIB_PKEY_PARTITION},
                                           {PKEY, outcome.peer_pkey & OPENIB_PKEY_PARTITION},
                                           {PKEY, OPENIB_PKEY_PARTITION},
                                           {GID_INDEX, 3},
                                           {GID_INDEX, 2},
                                           {GID_INDEX, 1},
                                           {GID_INDEX, 0},
                                           {MANAGER, OPENIB_UDCM},
                                           {MANAGER, OPENIB_RDMACM}};
    for (size_t i = 0; i < opal_count_of(variations) && outcome.is_heard; i++) {
        if (!could_help(port, variations[i]))
            continue;
        outcome = run_trial(port, variations[i]);
        if (outcome.is_heard && !outcome.fault.text[0]) {
            print_variation(variations[i], out);
            return true;
        }
    }
    (void)fprintf(out,
                  "  no MTU, partition, GID or connection manager mends that; check the cable and "
                  "the switch, or set btl_openib_if_exclude to %s\n",
                  port->name);
    return outcome.is_heard;
}

static bool prove_ports(const struct openib_survey *survey, const char *host, FILE *out)
{
    for (size_t i = 0; i < survey->count; i++)
        if (survey->ports[i].status == WEFT_OK && !prove_port(&survey->ports[i], host, out))
            return false;
    send_letter(&(struct letter){.is_last = true});
    return true;
}

static void take_turns(const struct openib_survey *survey, FILE *out)
{
    char host[256];
    other = (struct opal_name){job->self.world, 1 - job->self.rank, 0};
    opal_host_of(other, host, sizeof host);
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t)(i + i / 251);
    bool is_heard = true;
    for (uint32_t tester = 0; tester < 2 && is_heard; tester++)
        is_heard =
            tester == job->self.rank ? prove_ports(survey, host, out) : answer_trials(survey);
    /* Our last letter has to stay until it is read. */
    if (is_heard && job->self.rank == 0)
        send_letter(&(struct letter){.is_last = true});
    else if (is_heard)
        take_letter(&(struct letter){0});
    if (!is_heard)
        (void)fprintf(out, "%s does not take part in the trials; is btl/openib installed there?\n",
                      host);
}

void openib_prove(const struct openib_survey *survey, FILE *out)
{
    const struct opal_job_settings settings = {.ignore_foreign_launcher = true};
    if ((!getenv("PMIX_RANK") && !getenv("PMI_RANK")) || opal_job_join(&settings, &job) != WEFT_OK)
        return;
    if (job->size != 2) {
        (void)fprintf(out, "to try the ports, run this as a job of two, on two hosts\n");
    } else if (opal_service_retain() == WEFT_OK) {
        take_turns(survey, out);
        opal_service_release();
    }
    opal_job_leave();
}
