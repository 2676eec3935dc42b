/* Calls one listener of a test's own job without its key, in every way that the job must survive.
 *
 *   stranger RECORDING LISTENER
 *
 * RECORDING holds the handshake messages that the job has sent. LISTENER is a port on loopback, or
 * "@name" for an abstract socket. It prints what it got, and keeps its idle connections until
 * killed.
 */
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "opal/net/handshake.h"
#include "opal/net/socket.h"

enum { IDLE_CALLS = 1000, RECORDED_MAX = 1024, ANSWER_WAIT_MS = 30 * 1000 };

static struct opal_sockaddr listener;

static _Noreturn void give_up(const char *what)
{
    perror(what);
    exit(1);
}

static void find_listener(const char *text)
{
    if (text[0] == '@') {
        struct sockaddr_un *local = (struct sockaddr_un *)&listener.storage;
        local->sun_family = AF_UNIX;
        snprintf(local->sun_path + 1, sizeof local->sun_path - 1, "%s", text + 1);
        listener.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(text));
        return;
    }
    *(struct sockaddr_in *)&listener.storage =
        (struct sockaddr_in){.sin_family = AF_INET,
                             .sin_port = htons((uint16_t)strtol(text, NULL, 10)),
                             .sin_addr = {htonl(INADDR_LOOPBACK)}};
    listener.length = sizeof(struct sockaddr_in);
}

static int call(void)
{
    const int fd = socket(listener.storage.ss_family, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&listener.storage, listener.length) != 0)
        give_up("connect");
    return fd;
}

/* The type of the answer, or HANDSHAKE_NOTHING if the listener hangs up. */
static unsigned ask(int fd, const void *bytes, size_t length)
{
    struct handshake_message answer;
    opal_socket_send(fd, bytes, length);
    errno = ETIMEDOUT;
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ANSWER_WAIT_MS) != 1)
        give_up("no answer");
    const bool is_whole = recv(fd, &answer, sizeof answer, MSG_WAITALL) == sizeof answer;
    return is_whole ? answer.type : HANDSHAKE_NOTHING;
}

static bool gets_anywhere(const void *bytes, size_t length)
{
    const int fd = call();
    const unsigned answer = ask(fd, bytes, length);
    close(fd);
    return answer != HANDSHAKE_NOTHING && answer != HANDSHAKE_STRANGER;
}

/* Whatever a protocol takes for a length here is huge, or else promises bytes that never come. */
static unsigned send_garbage(void)
{
    static const uint32_t words[] = {UINT32_MAX, INT32_MAX, 1000, 16, 0};
    unsigned successes = 0;
    for (size_t i = 0; i < opal_count_of(words); i++) {
        uint32_t block[32] = {0};
        for (size_t j = 0; j < 3; j++)
            block[j] = words[i];
        successes += gets_anywhere(block, sizeof block);
    }
    opal_socket_send(call(), "W", 1);
    return successes;
}

int main(int argc, char **argv)
{
    static struct handshake_message recorded[RECORDED_MAX];
    FILE *recording = argc == 3 ? fopen(argv[1], "re") : NULL;
    struct rlimit limit;
    if (!recording || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        give_up("usage: stranger RECORDING LISTENER");
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    const size_t count = fread(recorded, sizeof *recorded, RECORDED_MAX, recording);
    fclose(recording);
    find_listener(argv[2]);

    unsigned successes = send_garbage();
    unsigned replays = 0;
    for (const struct handshake_message *ident = recorded; ident < recorded + count; ident++) {
        if (ident->type != HANDSHAKE_IDENT)
            continue;
        for (const struct handshake_message *hello = recorded; hello < recorded + count; hello++) {
            if (hello->type != HANDSHAKE_HELLO ||
                memcmp(hello->dialler_nonce, ident->dialler_nonce, HANDSHAKE_NONCE_BYTES) != 0)
                continue;
            struct handshake_message forged = *hello;
            handshake_seal(&forged, HANDSHAKE_HELLO, &(struct opal_key){{0}});
            successes += gets_anywhere(&forged, sizeof forged);
            const int fd = call();
            if (ask(fd, hello, sizeof *hello) == HANDSHAKE_CHALLENGE) {
                replays++;
                successes += ask(fd, ident, sizeof *ident) != HANDSHAKE_STRANGER;
            }
            close(fd);
        }
    }
    for (int i = 0; i < IDLE_CALLS; i++)
        call();
    printf("%s: %u replays, %u successes\n", argv[2], replays, successes);
    fflush(stdout);
    pause();
    return 0;
}
