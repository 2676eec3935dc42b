/* Predefined types that only programs of MPICH or Open MPI can name. Each needs a handle of its
 * own, so that decoding a type gives back what it was made of. The standard ABI leaves these
 * unused. */
#ifndef OMPI_DATATYPE_NONSTANDARD_H
#define OMPI_DATATYPE_NONSTANDARD_H

#define MPI_SHORT_FLOAT ((MPI_Datatype)0x2f0)
#define MPI_C_SHORT_FLOAT_COMPLEX ((MPI_Datatype)0x2f1)
#define MPI_CXX_SHORT_FLOAT_COMPLEX ((MPI_Datatype)0x2f2)
#define MPI_2COMPLEX ((MPI_Datatype)0x2f3)
#define MPI_2DOUBLE_COMPLEX ((MPI_Datatype)0x2f4)

#endif
