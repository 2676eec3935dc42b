#include "orte/daemon/wire.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "opal/decimal.h"

static const char hello_mark[] = "weft-orted-ready";

void orte_put_process(struct orte_bytes *bytes, struct orte_process process)
{
    orte_put(bytes, &process, sizeof process);
}

struct orte_process orte_take_process(struct orte_reader *reader)
{
    struct orte_process process;
    orte_take(reader, &process, sizeof process);
    return process;
}

void orte_encode_briefing(struct orte_bytes *bytes, const struct orte_briefing *briefing)
{
    orte_put(bytes, &briefing->terms, sizeof briefing->terms);
    orte_put_text(bytes, briefing->binding);
    orte_put_texts(bytes, briefing->settings);
    orte_put_number(bytes, briefing->first_host);
    orte_put_texts(bytes, briefing->hosts);
}

void orte_decode_briefing(struct orte_reader *reader, struct orte_briefing *briefing)
{
    const struct orte_terms *terms = &briefing->terms;
    orte_take(reader, &briefing->terms, sizeof briefing->terms);
    briefing->binding = orte_take_text(reader);
    briefing->settings = orte_take_texts(reader);
    briefing->first_host = orte_take_number(reader);
    briefing->hosts = orte_take_texts(reader);
    if (terms->nspace[sizeof terms->nspace - 1] != '\0' || terms->radix == 0 ||
        briefing->first_host == 0 || !briefing->hosts[0] || reader->left > 0)
        reader->damaged = true;
}

void orte_encode_hello(struct orte_bytes *bytes, const struct orte_hello *hello)
{
    /* A login script may have left its last line open. */
    orte_print(bytes, "\n%s %u", hello_mark, hello->host);
    for (int level = 0; level < ORTE_LEVELS; level++)
        orte_print(bytes, " %u", hello->shape.count[level]);
    orte_print(bytes, " %s\n", hello->contact);
}

/* Digits, then a space. */
static bool parse_number(const char **at, const char *end, uint32_t *number)
{
    return opal_take_decimal(at, end, UINT32_MAX, number) && *at < end && *(*at)++ == ' ';
}

bool orte_decode_hello(const char *line, size_t length, struct orte_hello *hello)
{
    const char *end = line + length;
    const char *at = memmem(line, length, hello_mark, strlen(hello_mark));
    if (!at || (size_t)(end - at) < sizeof hello_mark)
        return false;
    at += sizeof hello_mark;
    if (!parse_number(&at, end, &hello->host))
        return false;
    for (int level = 0; level < ORTE_LEVELS; level++)
        if (!parse_number(&at, end, &hello->shape.count[level]) || hello->shape.count[level] == 0)
            return false;
    size_t size = 0;
    while (at + size < end && isgraph((unsigned char)at[size]))
        size++;
    if (size == 0 || size >= sizeof hello->contact)
        return false;
    memcpy(hello->contact, at, size);
    hello->contact[size] = '\0';
    return true;
}

void orte_encode_hosts(struct orte_bytes *bytes, const struct orte_hosts *hosts)
{
    orte_put_texts(bytes, hosts->names);
    orte_put_texts(bytes, hosts->contacts);
}

void orte_decode_hosts(struct orte_reader *reader, struct orte_hosts *hosts)
{
    hosts->names = orte_take_texts(reader);
    hosts->contacts = orte_take_texts(reader);
    hosts->count = 0;
    while (hosts->names[hosts->count] && hosts->contacts[hosts->count])
        hosts->count++;
    if (hosts->names[hosts->count] || hosts->contacts[hosts->count] || reader->left > 0)
        reader->damaged = true;
}

static void encode_app(struct orte_bytes *bytes, const struct orte_app *app)
{
    orte_put_texts(bytes, app->argv);
    orte_put_texts(bytes, app->env);
    orte_put_text(bytes, app->wdir);
    orte_put_number(bytes, app->wdir_given);
    orte_put_text(bytes, app->path);
}

static void decode_app(struct orte_reader *reader, struct orte_app *app)
{
    app->argv = orte_take_texts(reader);
    app->env = orte_take_texts(reader);
    app->wdir = orte_take_text(reader);
    app->wdir_given = orte_take_number(reader);
    app->path = orte_take_optional_text(reader);
    if (!app->argv[0])
        reader->damaged = true;
}

static void encode_options(struct orte_bytes *bytes, const struct orte_plan *plan)
{
    orte_put_texts(bytes, plan->settings);
    orte_put_texts(bytes, plan->forwarded);
    orte_put_text(bytes, plan->prefix);
    orte_put_text(bytes, plan->output.directory);
    orte_put_text(bytes, plan->output.file);
    orte_put_number(bytes, plan->output.files_only);
    orte_put_number(bytes, plan->output.merge_stderr);
    orte_put_number(bytes, plan->universe_size);
    orte_put_number(bytes, plan->report_bindings);
    orte_put_number(bytes, plan->report_transports);
    orte_put_number(bytes, plan->get_stack_traces);
    orte_put_number(bytes, plan->profile);
    orte_put_text(bytes, plan->trace_file ? "" : NULL);
    orte_put_number(bytes, plan->debugger ? plan->debug_rank + 1 : 0);
    if (plan->debugger)
        orte_put_texts(bytes, plan->debugger);
    orte_put(bytes, &plan->stdin_rank, sizeof plan->stdin_rank);
}

static void decode_options(struct orte_reader *reader, struct orte_plan *plan)
{
    plan->settings = orte_take_texts(reader);
    plan->forwarded = orte_take_texts(reader);
    plan->prefix = orte_take_text(reader);
    plan->output.directory = orte_take_optional_text(reader);
    plan->output.file = orte_take_optional_text(reader);
    plan->output.files_only = orte_take_number(reader);
    plan->output.merge_stderr = orte_take_number(reader);
    plan->universe_size = orte_take_number(reader);
    plan->report_bindings = orte_take_number(reader);
    plan->report_transports = orte_take_number(reader);
    plan->get_stack_traces = orte_take_number(reader);
    plan->profile = orte_take_number(reader);
    plan->trace_file = orte_take_optional_text(reader);
    const uint32_t debugged = orte_take_number(reader);
    if (debugged > 0) {
        plan->debug_rank = debugged - 1;
        plan->debugger = orte_take_texts(reader);
        reader->damaged |= !*plan->debugger;
    }
    orte_take(reader, &plan->stdin_rank, sizeof plan->stdin_rank);
}

void orte_encode_plan(struct orte_bytes *bytes, const struct orte_plan *plan)
{
    orte_put_number(bytes, plan->app_count);
    for (uint32_t i = 0; i < plan->app_count; i++)
        encode_app(bytes, &plan->apps[i]);
    orte_put_number(bytes, plan->rank_count);
    for (uint32_t i = 0; i < plan->rank_count; i++) {
        orte_put_number(bytes, plan->ranks[i].host);
        orte_put_number(bytes, plan->ranks[i].app);
        orte_put_text(bytes, plan->ranks[i].cpus);
    }
    encode_options(bytes, plan);
}

void orte_decode_plan(struct orte_reader *reader, uint32_t host_count, struct orte_plan *plan)
{
    *plan = (struct orte_plan){.hosts = orte_new(host_count, sizeof *plan->hosts),
                               .host_count = host_count};
    plan->app_count = orte_take_count(reader, 5 * sizeof(uint32_t));
    plan->apps = orte_new(plan->app_count, sizeof *plan->apps);
    for (uint32_t i = 0; i < plan->app_count; i++)
        decode_app(reader, &plan->apps[i]);
    plan->rank_count = orte_take_count(reader, 3 * sizeof(uint32_t));
    plan->ranks = orte_new(plan->rank_count, sizeof *plan->ranks);
    for (uint32_t i = 0; i < plan->rank_count; i++) {
        struct orte_rank *rank = &plan->ranks[i];
        rank->host = orte_take_below(reader, plan->host_count);
        rank->app = orte_take_below(reader, plan->app_count);
        rank->cpus = orte_take_optional_text(reader);
        plan->hosts[rank->host].rank_count++;
    }
    decode_options(reader, plan);
    if (plan->rank_count == 0 || plan->stdin_rank >= plan->rank_count || reader->left > 0)
        reader->damaged = true;
}

void orte_free_plan(struct orte_plan *plan)
{
    for (uint32_t i = 0; i < plan->app_count; i++) {
        free(plan->apps[i].argv);
        free(plan->apps[i].env);
    }
    free(plan->hosts);
    free(plan->apps);
    free(plan->ranks);
    free(plan->settings);
    free(plan->forwarded);
    free(plan->debugger);
}
