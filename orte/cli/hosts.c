/* The available hosts are those of the strongest source that names any: a scheduler, the hostfiles,
 * --host, the default hostfile, the rankfile, or else this host. Weaker sources choose among them.
 */
#include "orte/cli/hosts.h"

#include <string.h>
#include <strings.h>

#include "orte/cli/local.h"
#include "orte/cli/rankfile.h"

/* Each is read once, however many programs name it: it may be a pipe. */
struct hostfile {
    struct mca_text text;
    struct hostfile *next;
};

struct chooser {
    const struct orte_cmdline *cmdline;
    struct orte_mapping *mapping;
    struct orte_plan *plan;
    struct opal_reason reason;
    struct hostfile *hostfiles;
    struct ras_hosts available;
    const char *source; /* for messages */
    bool is_from_files, is_from_lists;
    uint32_t *plan_index; /* for each available host */
    uint32_t *positions;  /* for each host of the plan: all 0, except inside `allow_hosts` */
    size_t mentions;      /* of hosts, added up over the programs so far, for ORTE_MENTIONS_MAX */
};

static weft_status load_hostfile(struct chooser *chooser, const char *path, struct ras_hosts *hosts,
                                 bool only_if_new)
{
    struct hostfile *file = chooser->hostfiles;
    while (file && strcmp(file->text.name, path) != 0)
        file = file->next;
    if (file && only_if_new)
        return WEFT_OK;
    if (!file) {
        file = orte_alloc(1, sizeof *file);
        const weft_status status = mca_text_load(path, &file->text, &chooser->reason);
        if (status != WEFT_OK)
            return status;
        file->next = chooser->hostfiles;
        chooser->hostfiles = file;
    }
    return ras_parse_hostfile(&file->text, hosts, &chooser->reason);
}

static weft_status load_hostfiles(struct chooser *chooser, const struct orte_strings *paths,
                                  struct ras_hosts *hosts, bool only_if_new)
{
    weft_status status = WEFT_OK;
    for (size_t i = 0; status == WEFT_OK && i < paths->count; i++)
        status = load_hostfile(chooser, paths->items[i], hosts, only_if_new);
    return status;
}

/* Reads one host, where +nK stands for the K-th available one. */
static weft_status parse_mention(struct chooser *chooser, char *text, struct ras_mention *mention)
{
    const weft_status status = ras_parse_mention(text, mention, &chooser->reason);
    if (status != WEFT_OK || *mention->name != '+')
        return status;
    uint32_t index;
    if (strncasecmp(mention->name, "+n", 2) != 0 ||
        !mca_text_to_count(mention->name + 2, RAS_HOSTS_MAX, &index) ||
        index >= chooser->available.count)
        return opal_fail(&chooser->reason, WEFT_ERR_INVALID,
                         "%.100s is not +nK for one of the %zu hosts known so far, counted from 0",
                         mention->name, chooser->available.count);
    mention->name = chooser->available.hosts[index]->name;
    return WEFT_OK;
}

static weft_status refuse_lists(struct chooser *chooser, const struct orte_program_args *program,
                                const char *cause)
{
    const char *place =
        program->line ? orte_text("%s:%u: ", chooser->cmdline->appfile, program->line) : "";
    return opal_fail(&chooser->reason, WEFT_ERR_INVALID, "%s--host: %s", place, cause);
}

static weft_status parse_lists(struct chooser *chooser, const struct orte_program_args *program,
                               struct ras_hosts *hosts)
{
    const struct orte_strings *lists = &program->host_lists;
    const size_t before = hosts->mention_count;
    for (size_t i = 0; i < lists->count; i++) {
        char *rest = orte_text("%s", lists->items[i]);
        for (char *entry; (entry = strsep(&rest, ", \t\r\n"));) {
            if (!*entry)
                continue;
            struct ras_mention mention;
            weft_status status = parse_mention(chooser, entry, &mention);
            if (status == WEFT_OK)
                status = ras_hosts_add(hosts, &mention, &chooser->reason);
            if (status != WEFT_OK)
                return refuse_lists(chooser, program, chooser->reason.text);
        }
    }
    if (lists->count > 0 && hosts->mention_count == before)
        return refuse_lists(chooser, program, "the list is empty");
    return WEFT_OK;
}

static weft_status take_users_hosts(struct chooser *chooser)
{
    const struct orte_cmdline *cmdline = chooser->cmdline;
    const struct orte_policy *policy = &chooser->mapping->policy;
    weft_status status = WEFT_OK;
    for (size_t i = 0; status == WEFT_OK && i < cmdline->program_count; i++)
        status =
            load_hostfiles(chooser, &cmdline->programs[i].hostfiles, &chooser->available, true);
    if (status == WEFT_OK && !chooser->available.count && policy->map_by == ORTE_BY_SEQUENCE &&
        policy->file)
        status = load_hostfile(chooser, policy->file, &chooser->available, true);
    chooser->source = "the hostfile";
    chooser->is_from_files = chooser->available.count > 0;
    if (chooser->is_from_files)
        return status;
    chooser->source = "--host";
    chooser->is_from_lists = true;
    for (size_t i = 0; status == WEFT_OK && i < cmdline->program_count; i++)
        if (!cmdline->programs[i].repeats_host_lists)
            status = parse_lists(chooser, &cmdline->programs[i], &chooser->available);
    return status;
}

/* Adds a mention for each line. "+n1" refers to the available hosts, and so cannot add to them. */
static weft_status name_rankfile_hosts(struct chooser *chooser,
                                       const struct orte_rankfile *rankfile,
                                       struct ras_hosts *hosts)
{
    for (uint32_t i = 0; i < rankfile->count; i++) {
        const struct orte_rank_line *line = &rankfile->lines[i];
        struct ras_mention mention;
        if (*line->host == '+' && hosts == &chooser->available)
            continue;
        weft_status status = parse_mention(chooser, orte_text("%s", line->host), &mention);
        if (status == WEFT_OK)
            status = ras_hosts_add(hosts, &mention, &chooser->reason);
        if (status != WEFT_OK) {
            opal_fail(&chooser->reason, status, "%s:%u: %s", chooser->mapping->policy.file,
                      line->number, chooser->reason.text);
            return status;
        }
    }
    return WEFT_OK;
}

static weft_status find_available(struct chooser *chooser, const struct orte_rankfile *rankfile)
{
    bool names_hosts = chooser->mapping->policy.file != NULL && rankfile->count == 0;
    for (size_t i = 0; i < chooser->cmdline->program_count; i++)
        names_hosts |= chooser->cmdline->programs[i].hostfiles.count > 0 ||
                       chooser->cmdline->programs[i].host_lists.count > 0;
    chooser->source = "the allocation";
    weft_status status = ras_allocate(names_hosts, &chooser->available);
    if (status != WEFT_OK || chooser->available.count > 0)
        return status;
    if (names_hosts)
        return take_users_hosts(chooser);
    /* Ranks that a rankfile alone places have the slots that they need. */
    status = name_rankfile_hosts(chooser, rankfile, &chooser->available);
    chooser->is_from_lists = chooser->available.count > 0;
    if (status == WEFT_OK && chooser->available.count == 0)
        status = ras_hosts_add(&chooser->available, &(struct ras_mention){.name = "localhost"},
                               &chooser->reason);
    return status;
}

/* Makes the plan's hosts. All the names for mpirun's own host become hosts[0]. */
static void list_hosts(struct chooser *chooser)
{
    struct orte_plan *plan = chooser->plan;
    const bool *is_local = orte_find_local_hosts(&chooser->available);
    plan->hosts = orte_alloc(chooser->available.count + 1, sizeof *plan->hosts);
    plan->hosts[plan->host_count++].name = opal_hostname();
    chooser->mapping->capacities =
        orte_alloc(chooser->available.count + 1, sizeof *chooser->mapping->capacities);
    chooser->plan_index = orte_alloc(chooser->available.count, sizeof *chooser->plan_index);
    chooser->positions = orte_alloc(chooser->available.count + 1, sizeof *chooser->positions);
    for (size_t i = 0; i < chooser->available.count; i++) {
        const struct ras_host *host = chooser->available.hosts[i];
        if (!is_local[i]) {
            chooser->plan_index[i] = plan->host_count;
            plan->hosts[plan->host_count++] =
                (struct orte_host){.name = orte_text("%s", host->name),
                                   .login = host->login ? orte_text("%s", host->login) : NULL,
                                   .port = host->port,
                                   .part = host->part};
        }
        struct orte_capacity *capacity = &chooser->mapping->capacities[chooser->plan_index[i]];
        capacity->slots = (uint32_t)opal_min((size_t)capacity->slots + host->slots, RAS_SLOTS_MAX);
        capacity->max_slots = (uint32_t)opal_max(capacity->max_slots, host->max_slots);
        capacity->is_undeclared |=
            host->every_core || (!chooser->is_from_lists && !ras_host_declares_slots(host));
        capacity->is_implied |= chooser->is_from_lists && !host->has_slots && !host->every_core;
    }
}

/* `is_local` tells that the name means this host, under whatever name it is available. */
static weft_status find_host(struct chooser *chooser, const char *name, bool is_local,
                             uint32_t *index)
{
    const struct ras_host *host = ras_hosts_find(&chooser->available, name);
    *index = host ? chooser->plan_index[host->index] : 0;
    if (host || (is_local && chooser->mapping->capacities[0].slots > 0))
        return WEFT_OK;
    return opal_fail(&chooser->reason, WEFT_ERR_NOT_FOUND,
                     "%.100s is not in %s, or fits several of its hosts", name, chooser->source);
}

/* The plan's index for each of `hosts`, which must be available. */
static weft_status find_hosts(struct chooser *chooser, const struct ras_hosts *hosts,
                              uint32_t **indexes)
{
    const bool *is_local = NULL;
    *indexes = orte_alloc(hosts->count, sizeof **indexes);
    for (size_t i = 0; i < hosts->count; i++) {
        const struct ras_host *host = hosts->hosts[i];
        /* Asking the kernel for every line of an appfile would take seconds. */
        if (!is_local && !ras_hosts_find(&chooser->available, host->name))
            is_local = orte_find_local_hosts(hosts);
        const weft_status status =
            find_host(chooser, host->name, is_local && is_local[i], &(*indexes)[i]);
        if (status != WEFT_OK)
            return status;
        struct orte_host *known = &chooser->plan->hosts[(*indexes)[i]];
        if ((*indexes)[i] != 0 && host->login)
            known->login = orte_text("%s", host->login);
        if ((*indexes)[i] != 0 && host->port)
            known->port = host->port;
    }
    return WEFT_OK;
}

/* With `counts_hold`, the app takes no more slots of a host than `hosts` declares. */
static void allow_hosts(const struct chooser *chooser, const struct ras_hosts *hosts,
                        const uint32_t *indexes, bool counts_hold, struct orte_app_needs *needs)
{
    uint32_t *positions = chooser->positions;
    needs->allowed = orte_alloc(hosts->count, sizeof *needs->allowed);
    for (size_t i = 0; i < hosts->count; i++) {
        const struct ras_host *host = hosts->hosts[i];
        if (positions[indexes[i]] == 0) {
            needs->allowed[needs->allowed_count].host = indexes[i];
            positions[indexes[i]] = ++needs->allowed_count;
        }
        const bool is_limited =
            counts_hold &&
            (chooser->is_from_lists ? !host->every_core : ras_host_declares_slots(host));
        uint32_t *limit = &needs->allowed[positions[indexes[i]] - 1].limit;
        *limit = is_limited ? (uint32_t)opal_min((size_t)*limit + host->slots, ORTE_NO_LIMIT)
                            : ORTE_NO_LIMIT;
    }
    for (size_t i = 0; i < hosts->count; i++)
        positions[indexes[i]] = 0;
}

/* A count in --host sets the slots of a host whose hostfile line has none. */
static void take_declared_slots(const struct chooser *chooser, const struct ras_hosts *hosts,
                                const uint32_t *indexes)
{
    for (size_t i = 0; chooser->cmdline->program_count == 1 && i < hosts->count; i++) {
        struct orte_capacity *capacity = &chooser->mapping->capacities[indexes[i]];
        if (capacity->is_undeclared && ras_host_declares_slots(hosts->hosts[i])) {
            capacity->is_undeclared = false;
            capacity->slots = hosts->hosts[i]->slots;
        }
    }
}

static void list_sequence(const struct chooser *chooser, const struct ras_hosts *hosts,
                          const uint32_t *indexes)
{
    struct orte_mapping *mapping = chooser->mapping;
    mapping->listed_count = (uint32_t)opal_min(hosts->mention_count, ORTE_RANKS_MAX);
    mapping->listed = orte_alloc(mapping->listed_count, sizeof *mapping->listed);
    for (uint32_t i = 0; i < mapping->listed_count; i++)
        mapping->listed[i].host = indexes[hosts->mentions[i]->index];
}

static weft_status choose_for_program(struct chooser *chooser, size_t index)
{
    const struct orte_program_args *program = &chooser->cmdline->programs[index];
    const struct orte_policy *policy = &chooser->mapping->policy;
    const bool is_sequence = policy->map_by == ORTE_BY_SEQUENCE;
    const bool is_alone = chooser->cmdline->program_count == 1;
    const bool files_name_all = chooser->is_from_files && (is_alone || !chooser->hostfiles->next);
    struct ras_hosts own = {0};
    uint32_t *indexes = chooser->plan_index;
    weft_status status = WEFT_OK;
    if (is_sequence && policy->file)
        status = load_hostfile(chooser, policy->file, &own, false);
    else if (program->host_lists.count > 0)
        status = parse_lists(chooser, program, &own);
    else if (!files_name_all)
        status = load_hostfiles(chooser, &program->hostfiles, &own, false);
    chooser->mentions += own.count > 0 ? own.mention_count : chooser->available.count;
    if (status == WEFT_OK && chooser->mentions > ORTE_MENTIONS_MAX)
        status = opal_fail(&chooser->reason, WEFT_ERR_LIMIT,
                           "programs times hosts come to more than %d; give each program its own "
                           "--host",
                           ORTE_MENTIONS_MAX);
    if (status == WEFT_OK && own.count > 0)
        status = find_hosts(chooser, &own, &indexes);
    if (status == WEFT_OK) {
        const struct ras_hosts *hosts = own.count > 0 ? &own : &chooser->available;
        take_declared_slots(chooser, &own, indexes);
        allow_hosts(chooser, hosts, indexes, own.count > 0, &chooser->mapping->needs[index]);
        /* One sequence serves the whole job. If programs name their own hosts, it is the list of
         * available hosts, which has those of each program in turn. */
        if (is_sequence && index == 0 && (is_alone || policy->file))
            list_sequence(chooser, hosts, indexes);
        else if (is_sequence && index == 0)
            list_sequence(chooser, &chooser->available, chooser->plan_index);
    }
    ras_hosts_release(&own);
    return status;
}

static weft_status list_rankfile(struct chooser *chooser, const struct orte_rankfile *rankfile)
{
    struct orte_mapping *mapping = chooser->mapping;
    struct ras_hosts named = {0};
    mapping->listed_count = rankfile->count;
    mapping->listed = orte_alloc(rankfile->count, sizeof *mapping->listed);
    weft_status status = name_rankfile_hosts(chooser, rankfile, &named);
    const bool *is_local = orte_find_local_hosts(&named);
    for (uint32_t i = 0; status == WEFT_OK && i < rankfile->count; i++) {
        const struct ras_host *host = named.mentions[i];
        status = find_host(chooser, host->name, is_local[host->index], &mapping->listed[i].host);
        if (status != WEFT_OK)
            opal_fail(&chooser->reason, status, "%s:%u: %s", mapping->policy.file,
                      rankfile->lines[i].number, chooser->reason.text);
        mapping->listed[i].cpus = rankfile->lines[i].cpus;
    }
    ras_hosts_release(&named);
    return status;
}

static weft_status read_rankfile(const char *path, struct orte_rankfile *rankfile,
                                 struct opal_reason *reason)
{
    struct mca_text text;
    weft_status status = mca_text_load(path, &text, reason);
    if (status != WEFT_OK)
        return status;
    status = orte_parse_rankfile(&text, rankfile, reason);
    mca_text_unload(&text);
    return status;
}

weft_status orte_choose_hosts(const struct orte_cmdline *cmdline, struct orte_mapping *mapping,
                              struct orte_plan *plan)
{
    struct chooser chooser = {.cmdline = cmdline, .mapping = mapping, .plan = plan};
    struct orte_rankfile rankfile = {0};
    weft_status status = WEFT_OK;
    if (mapping->policy.map_by == ORTE_BY_RANKFILE)
        status = read_rankfile(mapping->policy.file, &rankfile, &chooser.reason);
    if (status == WEFT_OK)
        status = find_available(&chooser, &rankfile);
    if (status == WEFT_OK)
        list_hosts(&chooser);
    for (size_t i = 0; status == WEFT_OK && i < cmdline->program_count; i++)
        status = choose_for_program(&chooser, i);
    if (status == WEFT_OK && rankfile.count > 0)
        status = list_rankfile(&chooser, &rankfile);
    /* ras_allocate speaks for itself. */
    if (status != WEFT_OK && *chooser.reason.text)
        opal_log("%s", chooser.reason.text);
    for (struct hostfile *file = chooser.hostfiles; file; file = file->next)
        mca_text_unload(&file->text);
    ras_hosts_release(&chooser.available);
    return status;
}
