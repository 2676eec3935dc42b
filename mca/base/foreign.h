/* The parameters of Open MPI 4 and 5 that Weft lacks. Constant tables; any thread. */
#ifndef MCA_BASE_FOREIGN_H
#define MCA_BASE_FOREIGN_H

enum mca_foreign_kind {
    MCA_FOREIGN_LIBRARY,  /* for the ranks */
    MCA_FOREIGN_LAUNCHER, /* for mpirun and the daemons */
    MCA_FOREIGN_ALIAS /* another name for a parameter of a component that may not be installed */
};

struct mca_foreign {
    const char *names; /* an extended shell pattern */
    enum mca_foreign_kind kind;
    const char *reason;   /* for the notice; NULL if the job runs the same without the setting */
    const char *harmless; /* the values that need no notice, as for mca_value_asks_nothing */
};

/* NULL if Open MPI has no such parameter. Ask only about names that Weft does not register. */
const struct mca_foreign *mca_foreign_find(const char *name);

#endif
