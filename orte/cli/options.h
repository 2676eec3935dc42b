/* mpirun's options. Parsing and --help come from this table, and the man page from --help. */
#ifndef ORTE_CLI_OPTIONS_H
#define ORTE_CLI_OPTIONS_H

#include <stdio.h>

#include "orte/cli/cmdline.h"

/* Each says what is at the option's `offset`. */
enum orte_option_kind {
    ORTE_OPTION_HEADING,   /* no option: a title for --help */
    ORTE_OPTION_IGNORED,   /* nothing: the job runs the same without it */
    ORTE_OPTION_NOTICE,    /* nothing: the user is told that it has no effect, and its `help` */
    ORTE_OPTION_FLAG,      /* bool */
    ORTE_OPTION_TEXT,      /* const char *: the argument, or else `implied` */
    ORTE_OPTION_COUNT,     /* the same, checked to be a number */
    ORTE_OPTION_LIST,      /* struct orte_strings, which gets every argument */
    ORTE_OPTION_NAMES,     /* the same, but it gets each name of a list with commas */
    ORTE_OPTION_VARIABLE,  /* the same, but it gets NAME=VALUE, from one argument or two */
    ORTE_OPTION_PARAMETER, /* nothing: the argument, or else `implied`, goes to `parameter` */
    ORTE_OPTION_KEYWORDS   /* nothing: the argument lists names from `keywords`, with commas */
};

struct orte_option {
    const char *names;     /* without dashes, separated by spaces */
    const char *arguments; /* one word for each, or "[=WORD]" for one that may follow a '=' */
    const char *help;
    enum orte_option_kind kind;
    bool per_program; /* `offset` is into struct orte_program_args, not struct orte_cmdline */
    size_t offset;
    const char *implied;
    const char *parameter;
    const char *harmless; /* the values that need no notice, as for mca_value_asks_nothing */
    const struct orte_option *keywords;
};

static inline bool orte_value_is_optional(const struct orte_option *option)
{
    return *option->arguments == '[';
}

/* Like every `keywords`, it ends with a row without `help`. */
extern const struct orte_option orte_options[];

void orte_print_help(const char *program, FILE *out);

#endif
