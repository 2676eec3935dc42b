!Open MPI declares its MPIX_ names in this file.Weft's mpif.h has them.
