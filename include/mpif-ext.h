!Open MPI declares its MPIX_ names in this file, and Weft in mpif.h
