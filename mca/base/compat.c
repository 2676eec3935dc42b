#include "mca/base/compat.h"

#include <string.h>
#include <strings.h>

#define ONE_ENGINE "Weft has one engine, ob1, and uses that"

static const struct mca_substitute substitutes[] = {
    {"btl", "vader", "sm", NULL, true},
    {"plm", "rsh", "ssh", NULL, true},
    {"ras", "tm", "pbs", NULL, true},
    {"plm", "isolated", "", NULL, false},
    {"plm", "tm", "ssh", "Weft starts its daemons with ssh", false},
    {"pml", "ucx", "ob1", ONE_ENGINE, false},
    {"pml", "cm", "ob1", ONE_ENGINE, false},
    {"pml", "yalla", "ob1", ONE_ENGINE, false},
    {"coll", "basic", "tuned", NULL, false},
    {"coll", "libnbc", "tuned", NULL, false},
    {"coll", "self", "tuned", NULL, false},
    {"coll", "inter", "tuned", NULL, false},
    {"io", "ompio", "posix", NULL, false},
    {"io", "romio314", "posix", NULL, false},
    {"io", "romio321", "posix", NULL, false},
    {"io", "romio341", "posix", NULL, false},
    {"osc", "pt2pt", "rdma", NULL, false},
    {"osc", "ucx", "*", "Weft uses its own one-sided components", false},
};

static const struct {
    const char *framework, *component;
} required[] = {{"coll", "tuned"}, {"pml", "ob1"}};

const struct mca_substitute *mca_compat_substitute(const char *framework, const char *name,
                                                   size_t length)
{
    for (size_t i = 0; i < opal_count_of(substitutes); i++)
        if (!strcmp(substitutes[i].framework, framework) &&
            strlen(substitutes[i].theirs) == length &&
            !strncasecmp(substitutes[i].theirs, name, length))
            return &substitutes[i];
    return NULL;
}

const char *mca_compat_required(const char *framework)
{
    for (size_t i = 0; i < opal_count_of(required); i++)
        if (!strcmp(required[i].framework, framework))
            return required[i].component;
    return NULL;
}

/* Whether the two names are the same after their prefixes. */
static bool same_but_for(const char *prefix, const char *name, const char *other_prefix,
                         const char *other, size_t other_length)
{
    const size_t skip = strlen(prefix), other_skip = strlen(other_prefix);
    return !strncmp(name, prefix, skip) && other_length >= other_skip &&
           !memcmp(other, other_prefix, other_skip) &&
           strlen(name + skip) == other_length - other_skip &&
           !memcmp(name + skip, other + other_skip, other_length - other_skip);
}

bool mca_compat_same_name(const char *name, const char *other, size_t other_length)
{
    static const char *const prefixes[][2] = {
        {"", ""}, {"btl_vader_", "btl_sm_"}, {"plm_rsh_", "plm_ssh_"}, {"prte_", "orte_"}};
    /* A quick way out for nearly every pair: these aliases change only the start of a name. */
    if (!*name || other_length == 0 || name[strlen(name) - 1] != other[other_length - 1])
        return false;
    for (size_t i = 0; i < opal_count_of(prefixes); i++)
        if (same_but_for(prefixes[i][0], name, prefixes[i][1], other, other_length) ||
            same_but_for(prefixes[i][1], name, prefixes[i][0], other, other_length))
            return true;
    return false;
}
