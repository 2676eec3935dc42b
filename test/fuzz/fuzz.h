/* A fuzz target is test/fuzz/NAME.c, with its seeds in test/fuzz/corpus/NAME. */
#ifndef TEST_FUZZ_FUZZ_H
#define TEST_FUZZ_FUZZ_H

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* For what must hold whatever the input. */
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

#endif
