/* The reports of weft_info. All print on standard output, after mca_load_all. */
#ifndef OMPI_TOOLS_WEFT_INFO_INFO_H
#define OMPI_TOOLS_WEFT_INFO_INFO_H

#include "mca/base/catalog.h"

enum info_format { INFO_PRETTY, INFO_PARSABLE, INFO_JSON };

enum { INFO_FILTERS_MAX = 32 };

/* Which parameters to show: those that fit any of the filters. */
struct info_choice {
    struct {
        const char *framework, *component; /* either may be "all" */
    } filters[INFO_FILTERS_MAX];
    size_t filter_count;
    int level;
};

struct info_fact {
    const char *key; /* for --parsable and --json */
    const char *label;
    const char *value;
};

enum { INFO_FACTS_MAX = 24 };

/* Each writes its facts and returns how many; all of them fit in INFO_FACTS_MAX. `name` is that of
 * one path, or "all". */
size_t info_list_identity(struct info_fact *facts);
size_t info_list_build(struct info_fact *facts);
size_t info_list_paths(const char *name, struct info_fact *facts);

/* A parameter, with what the formats need in common. */
struct info_param {
    struct mca_param_info info;
    char framework[32];
    const char *component;
    const char *type, *value, *source;
    char number[32];
    char range[48]; /* "MIN to MAX", or empty if only the type limits it */
};

/* Takes the next chosen parameter from `*index` on; false if there is none. */
bool info_next_param(const struct info_choice *choice, size_t *index, struct info_param *param);

/* Likewise for components that were loaded, or failed to be. */
bool info_next_component(size_t *index, struct mca_component_info *component);

struct info_report {
    const struct info_fact *facts;
    size_t fact_count;
    bool lists_components;
    struct info_choice choice;
};

void info_print_pretty(const struct info_report *report);
void info_print_parsable(const struct info_report *report);
void info_print_json(const struct info_report *report);

/* --check. False if something on this host is broken, rather than just absent. */
bool info_check(void);

/* --program. False unless the file uses MPI, and Weft has all that it needs. */
bool info_program(const char *name);

#endif
