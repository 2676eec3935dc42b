/* mpirun's options. Parsing and --help come from this table, and the man page from --help. */
#ifndef ORTE_CLI_OPTIONS_H
#define ORTE_CLI_OPTIONS_H

#include <stdio.h>

#include "orte/cli/request.h"

/* Each says what is at the option's `offset`. */
enum orte_option_kind {
    ORTE_OPTION_HEADING,  /* no option: a title for --help */
    ORTE_OPTION_IGNORED,  /* nothing */
    ORTE_OPTION_FLAG,     /* bool */
    ORTE_OPTION_TEXT,     /* const char *: the argument, or else `implied` */
    ORTE_OPTION_COUNT,    /* the same, checked to be a number */
    ORTE_OPTION_LIST,     /* struct orte_strings, which gets every argument */
    ORTE_OPTION_VARIABLE, /* the same, but it gets NAME=VALUE */
    ORTE_OPTION_KEYWORDS  /* nothing: the argument lists names from `keywords`, with commas */
};

struct orte_option {
    const char *names;     /* without dashes, separated by spaces */
    const char *arguments; /* one word for each */
    const char *help;
    enum orte_option_kind kind;
    bool in_section; /* `offset` is into struct orte_section, not struct orte_request */
    size_t offset;
    const char *implied;
    const struct orte_option *keywords;
};

/* Like every `keywords`, it ends with a row without `help`. */
extern const struct orte_option orte_options[];

void orte_print_help(const char *program, FILE *out);

#endif
