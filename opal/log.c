#include "opal/log.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "opal/lock.h"
#include "opal/system.h"

enum { TOPICS_MAX = 256 };

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static char prefix[128] = "weft";
static opal_log_forwarder *forward;
/* Hashes rather than copies, so that running out of memory can be reported too. */
static uint64_t topics_seen[TOPICS_MAX];
static size_t topic_count;

void opal_log_set_prefix(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    opal_lock(&lock);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    opal_unlock(&lock);
    va_end(arguments);
}

void opal_log_set_forwarder(opal_log_forwarder *forwarder)
{
    opal_lock(&lock);
    forward = forwarder;
    opal_unlock(&lock);
}

OPAL_PRINTF(2, 0)
static void compose(char line[OPAL_MESSAGE_MAX], const char *format, va_list arguments)
{
    const int saved_errno = errno;
    opal_lock(&lock);
    const size_t start = (size_t)snprintf(line, OPAL_MESSAGE_MAX, "%s: ", prefix);
    opal_unlock(&lock);
    errno = saved_errno;
    vsnprintf(line + start, OPAL_MESSAGE_MAX - start - 1, format, arguments);
    memcpy(line + strlen(line), "\n", 2);
}

static void print(const char *line)
{
    opal_write_all(STDERR_FILENO, line, strlen(line));
}

void opal_log(const char *format, ...)
{
    char line[OPAL_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    compose(line, format, arguments);
    va_end(arguments);
    print(line);
}

static bool is_new_topic(const char *topic)
{
    uint64_t hash = 14695981039346656037U;
    for (; *topic; topic++)
        hash = (hash ^ (unsigned char)*topic) * 1099511628211U;
    for (size_t i = 0; i < topic_count; i++)
        if (topics_seen[i] == hash)
            return false;
    if (topic_count < TOPICS_MAX)
        topics_seen[topic_count++] = hash;
    return true;
}

void opal_log_once(const char *topic, const char *format, ...)
{
    opal_lock(&lock);
    const bool is_new = is_new_topic(topic);
    opal_log_forwarder *forwarder = forward;
    opal_unlock(&lock);
    if (!is_new)
        return;

    char line[OPAL_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    compose(line, format, arguments);
    va_end(arguments);
    if (!forwarder || !forwarder(topic, line))
        print(line);
}

weft_status opal_fail(struct opal_reason *reason, weft_status status, const char *format, ...)
{
    if (!reason)
        return status;
    /* The old text may be one of the arguments. */
    struct opal_reason fresh;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    *reason = fresh;
    return status;
}

static char hostname[HOST_NAME_MAX + 1] = "localhost";

static void read_hostname(void)
{
    gethostname(hostname, sizeof hostname - 1);
}

const char *opal_hostname(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_hostname);
    return hostname;
}
