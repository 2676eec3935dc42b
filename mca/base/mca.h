/* The loader and the parameter registry. Any thread; the registry has a real lock. */
#ifndef MCA_BASE_MCA_H
#define MCA_BASE_MCA_H

#include <stdio.h>

#include "opal/log.h"

/* Each names the C type that `value` points to. */
enum mca_param_type {
    MCA_BOOL,    /* bool */
    MCA_INT,     /* int */
    MCA_SIZE,    /* size_t; takes k, m and g */
    MCA_SECONDS, /* double */
    MCA_STRING,  /* const char *, never NULL, owned by the registry */
    MCA_ENUM     /* int: an index into `choices` */
};

/* One row of a constant table, which ends with a row whose name is NULL. */
struct mca_param {
    const char *name; /* in full: "btl_tcp_eager_limit" */
    enum mca_param_type type;
    int level; /* 1 (every user) to 9 (developers) */
    void *value;
    const char *default_text; /* as a user would write it */
    const char *help;
    int64_t min, max;           /* for numbers; both 0 means from 0 to the type's largest */
    const char *const *choices; /* ends with NULL; for MCA_INT, optional words as "max=100" */
    const char *aliases;        /* other full names, separated by commas */
    /* Optional: refuses text that the type alone would accept. It must not call the registry. */
    weft_status (*check)(const char *text, struct opal_reason *reason);
};

/* A running total, which MPI_T shows as a performance variable. The table ends like the above. */
struct mca_counter {
    const char *name;
    const _Atomic uint64_t *value;
    const char *help;
};

/* Raise the version with any change to an installed header that breaks a component built before. */
enum { MCA_MAGIC = 0x57454654, MCA_INTERFACE_VERSION = 2 };

/* What mca_<framework>_<name>.so exports as mca_<framework>_<name>_component. */
struct mca_component {
    uint32_t magic;
    uint32_t interface_version;
    const char *framework;
    const char *name;
    int priority;                       /* higher goes first */
    const struct mca_param *params;     /* optional; resolved before the component is used */
    const struct mca_counter *counters; /* optional */
    const void *ops;                    /* the struct that the framework's header defines */
    /* Optional, for weft_info --check: what this host offers, and how to mend what it lacks. */
    void (*diagnose)(FILE *out);
};

/* MCA_COMPONENT(btl, tcp, .priority = 10, .params = params, .ops = &ops); */
#define MCA_COMPONENT(framework_, name_, ...)                                          \
    OPAL_API extern const struct mca_component mca_##framework_##_##name_##_component; \
    const struct mca_component mca_##framework_##_##name_##_component = {              \
        .magic = MCA_MAGIC,                                                            \
        .interface_version = MCA_INTERFACE_VERSION,                                    \
        .framework = #framework_,                                                      \
        .name = #name_,                                                                \
        __VA_ARGS__}

/* The same for what is part of libweft: MCA_LINKED(pml, ob1, ...), or MCA_LINKED(btl, base, ...)
 * for a framework's own tables. mca_init resolves its parameters. A "base" is never selected. */
#define MCA_LINKED(framework_, name_, ...)                                 \
    MCA_COMPONENT(framework_, name_, __VA_ARGS__);                         \
    static const struct mca_component *const linked_##framework_##_##name_ \
        __attribute__((used, section("mca_linked"))) = &mca_##framework_##_##name_##_component

/* How far apart the processes are that a component serves. */
enum mca_reach { MCA_REACH_PROCESS = 1, MCA_REACH_HOST, MCA_REACH_NETWORK };

struct mca_reach_note {
    uint32_t name_size, value_size, type; /* the head of an ELF note */
    char name[8];
    uint32_t reach;
};

#define MCA_REACH_NOTE(reach)                             \
    {                                                     \
        sizeof "Weft", sizeof(uint32_t), 1, "Weft", reach \
    }

/* MCA_DECLARE_REACH(MCA_REACH_NETWORK); The loader reads this from the file, so that a job which
 * does not stretch that far loads neither the component nor its libraries. */
#define MCA_DECLARE_REACH(reach)                  \
    static const struct mca_reach_note reach_note \
        __attribute__((used, aligned(4), section(".note.weft"))) = MCA_REACH_NOTE(reach)

/* Reads the environment and the parameter files. Harmless to repeat. Logs its errors. */
OPAL_API weft_status mca_init(void);

/* Gives each row its value, once however often it is called. Logs a bad value. */
OPAL_API weft_status mca_params_register(const struct mca_param *params);

/* True if the user gave `name` a value, by any source or alias. */
OPAL_API bool mca_param_is_set(const char *name);

/* That value as the user wrote it, or NULL. The parameter's component need not be loaded. */
OPAL_API const char *mca_param_text(const char *name);

enum { MCA_SELECTION_MAX = 16 };

/* Components stay loaded until the process ends. */
struct mca_selection {
    size_t count;
    const struct mca_component *components[MCA_SELECTION_MAX]; /* by falling priority */
    enum mca_reach reaches[MCA_SELECTION_MAX];                 /* 0 where none is declared */
};

/* Loads the components that the parameter named `framework` allows ("a,b" or "^a"). Logs its
 * errors. */
OPAL_API weft_status mca_select(const char *framework, struct mca_selection *selection);

/* The same, but it leaves out the components that declare a greater reach. */
OPAL_API weft_status mca_select_within(const char *framework, enum mca_reach reach,
                                       struct mca_selection *selection);

/* Whether that parameter allows the component, or names it outright. Neither loads anything. */
OPAL_API bool mca_is_allowed(const char *framework, const char *component);
OPAL_API bool mca_is_requested(const char *framework, const char *component);

/* The parameter <framework>_base_verbose. */
OPAL_API int mca_verbosity(const char *framework);

#endif
