/* Stands in for libFuzzer in an ordinary build: gives the target each file named, cut at every
 * length. */
#include <stdio.h>
#include <string.h>

#include "test/fuzz/fuzz.h"

int main(int argc, char **argv)
{
    static uint8_t seed[1 << 16];
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "re");
        if (!file) {
            perror(argv[i]);
            return 1;
        }
        const size_t size = fread(seed, 1, sizeof seed, file);
        fclose(file);
        for (size_t length = 0; length <= size; length++) {
            /* An exact fit, so that a sanitizer sees a read past the end. */
            uint8_t *copy = malloc(length ? length : 1);
            REQUIRE(copy);
            LLVMFuzzerTestOneInput(memcpy(copy, seed, length), length);
            free(copy);
        }
    }
    printf("replayed %d\n", argc - 1);
    return 0;
}
