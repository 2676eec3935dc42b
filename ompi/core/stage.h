/* A contiguous copy that an operation works on in place of the program's memory, which no datatype
 * could describe. A binding makes it, and hangs it on the operation's request. */
#ifndef OMPI_CORE_STAGE_H
#define OMPI_CORE_STAGE_H

enum { OMPI_ALL_PARTITIONS = -1 };

/* These are called with the lock, and must not call MPI. */
struct ompi_stage {
    /* Before the operation reads the copy. */
    void (*copy_in)(struct ompi_stage *stage, int partition);
    /* Once the operation is done with it. Does nothing the second time after a copy_in. */
    void (*copy_out)(struct ompi_stage *stage, int partition);
    void (*destroy)(struct ompi_stage *stage);
};

#endif
