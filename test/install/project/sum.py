"""The same program through ctypes, with the library's symbols kept local."""
import ctypes
import sys


def main(path: str) -> int:
    mpi = ctypes.CDLL(path, mode=ctypes.RTLD_LOCAL)
    world, integer, add = (ctypes.c_void_p(handle) for handle in (0x101, 0x209, 0x21))
    rank, total, length = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    library = ctypes.create_string_buffer(8192)
    mpi.MPI_Init(None, None)
    mpi.MPI_Comm_rank(world, ctypes.byref(rank))
    mpi.MPI_Allreduce(ctypes.byref(rank), ctypes.byref(total), 1, integer, add, world)
    mpi.MPI_Get_library_version(library, ctypes.byref(length))
    if rank.value == 0:
        print(f"sum {total.value} on {library.value.decode()}")
    return int(mpi.MPI_Finalize())


sys.exit(main(sys.argv[1]))
