/* usage: cases GROUP [PATTERN]   Runs one group of the tests of weft.h. */
#include <stdlib.h>
#include <string.h>

#include "test/native/harness.h"

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } groups[] = {{"api", run_api_tests},           {"close", run_close_tests},
                  {"credit", run_credit_tests},     {"multi", run_multi_tests},
                  {"stranger", run_stranger_tests}, {"liveness", run_liveness_tests},
                  {"access", run_access_tests},     {"lists", run_list_tests},
                  {"listen", run_listen_tests}};
    if (argc == 3 && strcmp(argv[1], "victim") == 0)
        return victim_main(strtoull(argv[2], NULL, 10));
    if (argc == 3 && strcmp(argv[1], "forker") == 0)
        return forker_main();
    if (argc == 3 && strcmp(argv[1], "accessor") == 0)
        return accessor_main(strcmp(argv[2], "1") == 0);
    if (argc == 3)
        cmocka_set_test_filter(argv[2]);
    for (size_t i = 0; argc >= 2 && i < sizeof groups / sizeof *groups; i++)
        if (strcmp(argv[1], groups[i].name) == 0)
            return groups[i].run() != 0;
    return 2;
}
