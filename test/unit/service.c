/* The order of the service thread's tasks. */
#include <setjmp.h>
#include <stdarg.h>

#include "opal/service.h"

#include <cmocka.h>

static bool has_run;

static void run(struct opal_task *task)
{
    (void)task;
    has_run = true;
}

static void look(void *had_run)
{
    *(bool *)had_run = has_run;
}

/* As the stand-in does when it dials a peer, and then frees the endpoint. */
static void post_and_call(void *had_run)
{
    static struct opal_task task = {.run = run};
    opal_service_post(&task);
    opal_service_call(look, had_run);
}

static void a_call_from_the_thread_itself_follows_earlier_posts(void **unused)
{
    (void)unused;
    bool had_run = false;
    assert_int_equal(opal_service_retain(), WEFT_OK);
    opal_service_call(post_and_call, &had_run);
    opal_service_release();
    assert_true(had_run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_from_the_thread_itself_follows_earlier_posts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
