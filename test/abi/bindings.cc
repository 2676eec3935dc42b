// MPI's C++ bindings, whose library stays the family's own.
#include <cstdio>
#include <mpi.h>

static void append_digit(const void *in, void *inout, int count, const MPI::Datatype &type)
{
    for (int i = 0; i < count && type == MPI::INT; i++)
        static_cast<int *>(inout)[i] += 10 * static_cast<const int *>(in)[i];
}

static void ignore(MPI::Comm &, int *, ...)
{
}

int main(int argc, char **argv)
{
    MPI::Init(argc, argv);
    if (argc > 1)
        MPI::Comm::Create_errhandler(ignore);
    MPI::Intracomm comm = MPI::COMM_WORLD.Dup();
    MPI::Op op;
    int digit = comm.Get_rank() + 1, number;
    op.Init(append_digit, false);
    comm.Allreduce(&digit, &number, 1, MPI::INT, op);
    std::printf("%d\n", number);
    MPI::Finalize();
}
