/* coll/tuned: picks one of the network algorithms for each call. */
#include "mca/base/mca.h"
#include "mca/coll/tuned/catalog.h"
#include "mca/coll/tuned/rules.h"

static bool use_dynamic_rules;
static const char *rules_filename;
static int forced[COLL_KINDS];
static struct tuned_rules file_rules;
static int verbosity;

#define ALGORITHM_PARAM(kind, collective)                                                  \
    {.name = "coll_tuned_" #collective "_algorithm",                                       \
     .type = MCA_ENUM,                                                                     \
     .level = 5,                                                                           \
     .value = &forced[kind],                                                               \
     .default_text = "ignore",                                                             \
     .help = "The algorithm of every " #collective ", in place of the rules, coll/sm and " \
             "coll/han. Needs coll_tuned_use_dynamic_rules",                               \
     .choices = tuned_##collective##_names},

static const struct mca_param params[] = {
    {.name = "coll_tuned_use_dynamic_rules",
     .type = MCA_BOOL,
     .level = 5,
     .value = &use_dynamic_rules,
     .default_text = "false",
     .help = "Obey the rules file and the coll_tuned_*_algorithm parameters"},
    {.name = "coll_tuned_dynamic_rules_filename",
     .type = MCA_STRING,
     .level = 5,
     .value = &rules_filename,
     .default_text = "",
     .help = "A file, the same on every host, that chooses algorithms by ranks and size. Needs "
             "coll_tuned_use_dynamic_rules"},
    {.name = "coll_tuned_segment_size",
     .type = MCA_SIZE,
     .level = 6,
     .value = &tuned_segment_size,
     .default_text = "128k",
     .help = "The size of the pieces that the pipeline algorithms pass along",
     .min = 1,
     .max = INT64_MAX},
    TUNED_COLLECTIVES(ALGORITHM_PARAM){0}};

static bool has_dynamic_settings(void)
{
    for (int kind = 0; kind < COLL_KINDS; kind++)
        if (forced[kind])
            return true;
    return rules_filename[0] != '\0';
}

static weft_status load_rules(void)
{
    struct mca_text text;
    struct opal_reason reason;
    weft_status status = mca_text_load(rules_filename, &text, &reason);
    if (status == WEFT_OK) {
        status = tuned_rules_parse(&text, &file_rules, &reason);
        mca_text_unload(&text);
    }
    if (status != WEFT_OK)
        opal_log_once("coll_tuned_rules", "coll_tuned_dynamic_rules_filename: %s", reason.text);
    return status;
}

static weft_status open_tuned(void)
{
    verbosity = mca_verbosity("coll");
    if (!use_dynamic_rules && has_dynamic_settings())
        opal_log_once("coll_tuned_use_dynamic_rules",
                      "the coll_tuned algorithms or rules that you set are not in use. Add "
                      "\"--mca coll_tuned_use_dynamic_rules 1\" to use them.");
    return use_dynamic_rules && rules_filename[0] ? load_rules() : WEFT_OK;
}

static void close_tuned(void)
{
    tuned_rules_free(&file_rules);
}

static bool is_forced(enum coll_kind kind)
{
    return use_dynamic_rules && forced[kind] != 0;
}

/* The size that rules go by. Every member must come to the same one. */
static size_t size_of_call(const struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_reduction *reduction = &args->reduction;
    switch (args->kind) {
    case COLL_BCAST:
    case COLL_ALLGATHER:
    case COLL_ALLTOALL:
        return args->recv.first.bytes;
    case COLL_GATHER:
        return plan->rank == args->root ? args->recv.first.bytes : args->send.first.bytes;
    case COLL_SCATTER:
        return plan->rank == args->root ? args->send.first.bytes : args->recv.first.bytes;
    case COLL_ALLGATHERV:
        return coll_bytes_of_blocks(&args->recv, plan->size, 0, plan->size) / (size_t)plan->size;
    case COLL_REDUCE_SCATTER:
    case COLL_REDUCE_SCATTER_BLOCK:
        return coll_total_count(reduction, plan->size) * reduction->type->size;
    default:
        return args->kind >= COLL_REDUCE ? reduction->count * reduction->type->size : 0;
    }
}

static OPAL_COLD void trace_choice(enum coll_kind kind, int ranks, size_t bytes,
                                   coll_planner *planner)
{
    const struct tuned_collective *collective = &tuned_catalog[kind];
    for (size_t i = 1; collective->name && collective->algorithms[i]; i++) {
        if (collective->planners[i] == planner) {
            opal_log("%s of %zu bytes on %d ranks: %s", collective->name, bytes, ranks,
                     collective->algorithms[i]);
            return;
        }
    }
}

static coll_planner *choose(const struct coll_plan *plan, const struct coll_args *args)
{
    const enum coll_kind kind = args->kind;
    const size_t bytes = size_of_call(plan, args);
    coll_planner *planner = is_forced(kind)
                                ? tuned_catalog[kind].planners[forced[kind]]
                                : tuned_rules_find(&file_rules, kind, plan->size, bytes);
    if (!planner)
        planner = tuned_rules_find(&tuned_built_in_rules, kind, plan->size, bytes);
    if (kind >= COLL_REDUCE && !args->reduction.op->commutes)
        planner = tuned_in_order(planner);
    if (opal_unlikely(verbosity >= 10) && plan->rank == 0)
        trace_choice(kind, plan->size, bytes, planner);
    return planner;
}

static void reduce_alone(struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_reduction *reduction = &args->reduction;
    const size_t count = args->kind == COLL_EXSCAN ? 0 : coll_share(reduction, 0);
    coll_plan_copy(plan, tuned_items(reduction, reduction->output, 0, count),
                   tuned_items(reduction, reduction->input, 0, count));
}

void tuned_plan(struct coll_plan *plan, const struct coll_args *args)
{
    if (pml_team_is_inter(plan->team))
        tuned_inter(plan, args);
    else if (args->kind >= COLL_REDUCE && plan->size == 1)
        reduce_alone(plan, args);
    else
        choose(plan, args)(plan, args);
}

static const struct coll_ops ops = {
    .open = open_tuned, .close = close_tuned, .plan = tuned_plan, .is_forced = is_forced};

MCA_COMPONENT(coll, tuned, .priority = 30, .params = params, .ops = &ops);
