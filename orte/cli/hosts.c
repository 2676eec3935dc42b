/* The strongest source that names any host makes the pool: a scheduler, else the hostfiles, else
 * --host, else the default hostfile, else the rankfile, else this host. Weaker ones choose from it.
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

struct gathering {
    const struct orte_request *request;
    struct orte_mapping *mapping;
    struct orte_plan *plan;
    struct opal_reason reason;
    struct hostfile *hostfiles;
    struct ras_hosts pool;
    const char *pool_source; /* for messages */
    bool pool_is_from_files, pool_is_from_lists;
    uint32_t *plan_index; /* for each host of the pool */
    uint32_t *positions;  /* for each host of the plan: all 0, except inside `offer` */
    size_t mentions;      /* that the programs so far have gone through */
};

static weft_status load_hostfile(struct gathering *g, const char *path, struct ras_hosts *hosts,
                                 bool only_if_new)
{
    struct hostfile *file = g->hostfiles;
    while (file && strcmp(file->text.name, path) != 0)
        file = file->next;
    if (file && only_if_new)
        return WEFT_OK;
    if (!file) {
        file = orte_alloc(1, sizeof *file);
        const weft_status status = mca_text_load(path, &file->text, &g->reason);
        if (status != WEFT_OK)
            return status;
        file->next = g->hostfiles;
        g->hostfiles = file;
    }
    return ras_parse_hostfile(&file->text, hosts, &g->reason);
}

static weft_status load_hostfiles(struct gathering *g, const struct orte_strings *paths,
                                  struct ras_hosts *hosts, bool only_if_new)
{
    weft_status status = WEFT_OK;
    for (size_t i = 0; status == WEFT_OK && i < paths->count; i++)
        status = load_hostfile(g, paths->items[i], hosts, only_if_new);
    return status;
}

/* Reads one host, where +nK stands for the K-th of the pool. */
static weft_status parse_mention(struct gathering *g, char *text, struct ras_mention *mention)
{
    const weft_status status = ras_parse_mention(text, mention, &g->reason);
    if (status != WEFT_OK || *mention->name != '+')
        return status;
    uint32_t index;
    if (strncasecmp(mention->name, "+n", 2) != 0 ||
        !mca_text_to_count(mention->name + 2, RAS_HOSTS_MAX, &index) || index >= g->pool.count)
        return opal_fail(&g->reason, WEFT_ERR_INVALID,
                         "%.100s is not +nK for one of the %zu hosts known so far, counted from 0",
                         mention->name, g->pool.count);
    mention->name = g->pool.hosts[index]->name;
    return WEFT_OK;
}

static weft_status refuse_lists(struct gathering *g, const struct orte_section *section,
                                const char *cause)
{
    const char *place =
        section->line ? orte_text("%s:%u: ", g->request->appfile, section->line) : "";
    return opal_fail(&g->reason, WEFT_ERR_INVALID, "%s--host: %s", place, cause);
}

static weft_status parse_lists(struct gathering *g, const struct orte_section *section,
                               struct ras_hosts *hosts)
{
    const struct orte_strings *lists = &section->host_lists;
    const size_t before = hosts->mention_count;
    for (size_t i = 0; i < lists->count; i++) {
        char *rest = orte_text("%s", lists->items[i]);
        for (char *entry; (entry = strsep(&rest, ", \t\r\n"));) {
            if (!*entry)
                continue;
            struct ras_mention mention;
            weft_status status = parse_mention(g, entry, &mention);
            if (status == WEFT_OK)
                status = ras_hosts_add(hosts, &mention, &g->reason);
            if (status != WEFT_OK)
                return refuse_lists(g, section, g->reason.text);
        }
    }
    if (lists->count > 0 && hosts->mention_count == before)
        return refuse_lists(g, section, "the list is empty");
    return WEFT_OK;
}

static weft_status fill_pool_from_user(struct gathering *g)
{
    const struct orte_request *request = g->request;
    const struct orte_policy *policy = &g->mapping->policy;
    weft_status status = WEFT_OK;
    for (size_t i = 0; status == WEFT_OK && i < request->section_count; i++)
        status = load_hostfiles(g, &request->sections[i].hostfiles, &g->pool, true);
    if (status == WEFT_OK && !g->pool.count && policy->map_by == ORTE_BY_SEQUENCE && policy->file)
        status = load_hostfile(g, policy->file, &g->pool, true);
    g->pool_source = "the hostfile";
    g->pool_is_from_files = g->pool.count > 0;
    if (g->pool_is_from_files)
        return status;
    g->pool_source = "--host";
    g->pool_is_from_lists = true;
    for (size_t i = 0; status == WEFT_OK && i < request->section_count; i++)
        if (!request->sections[i].repeats_host_lists)
            status = parse_lists(g, &request->sections[i], &g->pool);
    return status;
}

/* Adds a mention for each line. "+n1" refers to the pool, and so cannot add to it. */
static weft_status name_rankfile_hosts(struct gathering *g, const struct orte_rankfile *rankfile,
                                       struct ras_hosts *hosts)
{
    for (uint32_t i = 0; i < rankfile->count; i++) {
        const struct orte_rank_line *line = &rankfile->lines[i];
        struct ras_mention mention;
        if (*line->host == '+' && hosts == &g->pool)
            continue;
        weft_status status = parse_mention(g, orte_text("%s", line->host), &mention);
        if (status == WEFT_OK)
            status = ras_hosts_add(hosts, &mention, &g->reason);
        if (status != WEFT_OK) {
            opal_fail(&g->reason, status, "%s:%u: %s", g->mapping->policy.file, line->number,
                      g->reason.text);
            return status;
        }
    }
    return WEFT_OK;
}

static weft_status fill_pool(struct gathering *g, const struct orte_rankfile *rankfile)
{
    bool names_hosts = g->mapping->policy.file != NULL && rankfile->count == 0;
    for (size_t i = 0; i < g->request->section_count; i++)
        names_hosts |= g->request->sections[i].hostfiles.count > 0 ||
                       g->request->sections[i].host_lists.count > 0;
    g->pool_source = "the allocation";
    weft_status status = ras_allocate(names_hosts, &g->pool);
    if (status != WEFT_OK || g->pool.count > 0)
        return status;
    if (names_hosts)
        return fill_pool_from_user(g);
    /* Ranks that a rankfile alone places have the slots that they need. */
    status = name_rankfile_hosts(g, rankfile, &g->pool);
    g->pool_is_from_lists = g->pool.count > 0;
    if (status == WEFT_OK && g->pool.count == 0)
        status = ras_hosts_add(&g->pool, &(struct ras_mention){.name = "localhost"}, &g->reason);
    return status;
}

static bool declares_slots(const struct ras_host *host)
{
    return !host->every_core && (host->has_slots || host->mentions > 1);
}

/* Every name for this host becomes the plan's first. */
static void list_hosts(struct gathering *g)
{
    struct orte_plan *plan = g->plan;
    const bool *is_local = orte_find_local_hosts(&g->pool);
    plan->hosts = orte_alloc(g->pool.count + 1, sizeof *plan->hosts);
    plan->hosts[plan->host_count++].name = opal_hostname();
    g->mapping->capacities = orte_alloc(g->pool.count + 1, sizeof *g->mapping->capacities);
    g->plan_index = orte_alloc(g->pool.count, sizeof *g->plan_index);
    g->positions = orte_alloc(g->pool.count + 1, sizeof *g->positions);
    for (size_t i = 0; i < g->pool.count; i++) {
        const struct ras_host *host = g->pool.hosts[i];
        if (!is_local[i]) {
            g->plan_index[i] = plan->host_count;
            plan->hosts[plan->host_count++] =
                (struct orte_host){.name = orte_text("%s", host->name),
                                   .login = host->login ? orte_text("%s", host->login) : NULL,
                                   .port = host->port,
                                   .part = host->part};
        }
        struct orte_capacity *capacity = &g->mapping->capacities[g->plan_index[i]];
        capacity->slots = (uint32_t)opal_min((size_t)capacity->slots + host->slots, RAS_SLOTS_MAX);
        capacity->max_slots = (uint32_t)opal_max(capacity->max_slots, host->max_slots);
        capacity->is_undeclared |=
            host->every_core || (!g->pool_is_from_lists && !declares_slots(host));
        capacity->is_implied |= g->pool_is_from_lists && !host->has_slots && !host->every_core;
    }
}

/* `is_local` tells that the name means this host, whatever the pool calls it. */
static weft_status find_host(struct gathering *g, const char *name, bool is_local, uint32_t *index)
{
    const struct ras_host *host = ras_hosts_find(&g->pool, name);
    *index = host ? g->plan_index[host->index] : 0;
    if (host || (is_local && g->mapping->capacities[0].slots > 0))
        return WEFT_OK;
    return opal_fail(&g->reason, WEFT_ERR_NOT_FOUND,
                     "%.100s is not in %s, or fits several of its hosts", name, g->pool_source);
}

/* The plan's index for each of `hosts`, which must be in the pool. */
static weft_status find_hosts(struct gathering *g, const struct ras_hosts *hosts,
                              uint32_t **indexes)
{
    const bool *is_local = NULL;
    *indexes = orte_alloc(hosts->count, sizeof **indexes);
    for (size_t i = 0; i < hosts->count; i++) {
        const struct ras_host *host = hosts->hosts[i];
        /* Asking the kernel for every line of an appfile would take seconds. */
        if (!is_local && !ras_hosts_find(&g->pool, host->name))
            is_local = orte_find_local_hosts(hosts);
        const weft_status status =
            find_host(g, host->name, is_local && is_local[i], &(*indexes)[i]);
        if (status != WEFT_OK)
            return status;
        struct orte_host *known = &g->plan->hosts[(*indexes)[i]];
        if ((*indexes)[i] != 0 && host->login)
            known->login = orte_text("%s", host->login);
        if ((*indexes)[i] != 0 && host->port)
            known->port = host->port;
    }
    return WEFT_OK;
}

/* With `counts_hold`, the app takes no more slots of a host than `hosts` declares. */
static void offer(const struct gathering *g, const struct ras_hosts *hosts, const uint32_t *indexes,
                  bool counts_hold, struct orte_demand *demand)
{
    uint32_t *positions = g->positions;
    demand->offers = orte_alloc(hosts->count, sizeof *demand->offers);
    for (size_t i = 0; i < hosts->count; i++) {
        const struct ras_host *host = hosts->hosts[i];
        if (positions[indexes[i]] == 0) {
            demand->offers[demand->offer_count].host = indexes[i];
            positions[indexes[i]] = ++demand->offer_count;
        }
        const bool is_limited =
            counts_hold && (g->pool_is_from_lists ? !host->every_core : declares_slots(host));
        uint32_t *limit = &demand->offers[positions[indexes[i]] - 1].limit;
        *limit = is_limited ? (uint32_t)opal_min((size_t)*limit + host->slots, ORTE_NO_LIMIT)
                            : ORTE_NO_LIMIT;
    }
    for (size_t i = 0; i < hosts->count; i++)
        positions[indexes[i]] = 0;
}

/* A count in --host is a declaration, where the hostfile has made none. */
static void declare(const struct gathering *g, const struct ras_hosts *hosts,
                    const uint32_t *indexes)
{
    for (size_t i = 0; g->request->section_count == 1 && i < hosts->count; i++) {
        struct orte_capacity *capacity = &g->mapping->capacities[indexes[i]];
        if (capacity->is_undeclared && declares_slots(hosts->hosts[i])) {
            capacity->is_undeclared = false;
            capacity->slots = hosts->hosts[i]->slots;
        }
    }
}

static void list_sequence(const struct gathering *g, const struct ras_hosts *hosts,
                          const uint32_t *indexes)
{
    struct orte_mapping *mapping = g->mapping;
    mapping->listed_count = (uint32_t)opal_min(hosts->mention_count, ORTE_RANKS_MAX);
    mapping->listed = orte_alloc(mapping->listed_count, sizeof *mapping->listed);
    for (uint32_t i = 0; i < mapping->listed_count; i++)
        mapping->listed[i].host = indexes[hosts->mentions[i]->index];
}

static weft_status choose_hosts(struct gathering *g, size_t index)
{
    const struct orte_section *section = &g->request->sections[index];
    const struct orte_policy *policy = &g->mapping->policy;
    const bool is_sequence = policy->map_by == ORTE_BY_SEQUENCE;
    const bool is_alone = g->request->section_count == 1;
    const bool files_are_pool = g->pool_is_from_files && (is_alone || !g->hostfiles->next);
    struct ras_hosts own = {0};
    uint32_t *indexes = g->plan_index;
    weft_status status = WEFT_OK;
    if (is_sequence && policy->file)
        status = load_hostfile(g, policy->file, &own, false);
    else if (section->host_lists.count > 0)
        status = parse_lists(g, section, &own);
    else if (!files_are_pool)
        status = load_hostfiles(g, &section->hostfiles, &own, false);
    g->mentions += own.count > 0 ? own.mention_count : g->pool.count;
    if (status == WEFT_OK && g->mentions > ORTE_MENTIONS_MAX)
        status = opal_fail(&g->reason, WEFT_ERR_LIMIT,
                           "programs times hosts come to more than %d; give each program its own "
                           "--host",
                           ORTE_MENTIONS_MAX);
    if (status == WEFT_OK && own.count > 0)
        status = find_hosts(g, &own, &indexes);
    if (status == WEFT_OK) {
        const struct ras_hosts *hosts = own.count > 0 ? &own : &g->pool;
        declare(g, &own, indexes);
        offer(g, hosts, indexes, own.count > 0, &g->mapping->demands[index]);
        /* Programs with hosts of their own follow one another, as those do in the pool. */
        if (is_sequence && index == 0 && (is_alone || policy->file))
            list_sequence(g, hosts, indexes);
        else if (is_sequence && index == 0)
            list_sequence(g, &g->pool, g->plan_index);
    }
    ras_hosts_release(&own);
    return status;
}

static weft_status list_rankfile(struct gathering *g, const struct orte_rankfile *rankfile)
{
    struct orte_mapping *mapping = g->mapping;
    struct ras_hosts named = {0};
    mapping->listed_count = rankfile->count;
    mapping->listed = orte_alloc(rankfile->count, sizeof *mapping->listed);
    weft_status status = name_rankfile_hosts(g, rankfile, &named);
    const bool *is_local = orte_find_local_hosts(&named);
    for (uint32_t i = 0; status == WEFT_OK && i < rankfile->count; i++) {
        const struct ras_host *host = named.mentions[i];
        status = find_host(g, host->name, is_local[host->index], &mapping->listed[i].host);
        if (status != WEFT_OK)
            opal_fail(&g->reason, status, "%s:%u: %s", mapping->policy.file,
                      rankfile->lines[i].number, g->reason.text);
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

weft_status orte_gather_hosts(const struct orte_request *request, struct orte_mapping *mapping,
                              struct orte_plan *plan)
{
    struct gathering g = {.request = request, .mapping = mapping, .plan = plan};
    struct orte_rankfile rankfile = {0};
    weft_status status = WEFT_OK;
    if (mapping->policy.map_by == ORTE_BY_RANKFILE)
        status = read_rankfile(mapping->policy.file, &rankfile, &g.reason);
    if (status == WEFT_OK)
        status = fill_pool(&g, &rankfile);
    if (status == WEFT_OK)
        list_hosts(&g);
    for (size_t i = 0; status == WEFT_OK && i < request->section_count; i++)
        status = choose_hosts(&g, i);
    if (status == WEFT_OK && rankfile.count > 0)
        status = list_rankfile(&g, &rankfile);
    /* ras_allocate speaks for itself. */
    if (status != WEFT_OK && *g.reason.text)
        opal_log("%s", g.reason.text);
    for (struct hostfile *file = g.hostfiles; file; file = file->next)
        mca_text_unload(&file->text);
    ras_hosts_release(&g.pool);
    return status;
}
