EXTRA_DIST += ompi/op/op.c ompi/op/op.h
