#include "ompi/bindings/fortran/dialect.h"

/* These have a value because the linker binds a common block only to a library's initialised data.
 * Otherwise each library that Python loads would have sentinels of its own. Their sizes are those
 * of the blocks, and no compiler asks for more alignment. */
_Alignas(OPAL_CACHE_LINE) MPI_Fint weft_bottom_ = 1, weft_in_place_ = 1, weft_buffer_automatic_ = 1,
                                   weft_errcodes_ignore_ = 1, weft_unweighted_ = 1,
                                   weft_weights_empty_ = 1;
_Alignas(OPAL_CACHE_LINE) char weft_argv_null_ = ' ', weft_argvs_null_ = ' ';
