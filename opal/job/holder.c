#include "opal/job/holder.h"

#include <errno.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* UDIAG_SHOW_UID and UNIX_DIAG_UID, which came with Linux 5.3. */
enum { SHOW_USER = 0x40, ATTRIBUTE_USER = 7 };

/* False if the message is about another socket. */
static bool read_socket(struct nlmsghdr *message, const char *name, size_t length, uid_t *user)
{
    struct unix_diag_msg *about = NLMSG_DATA(message);
    int left = (int)NLMSG_PAYLOAD(message, sizeof *about);
    bool has_name = false;
    *user = geteuid();
    for (struct rtattr *item = (struct rtattr *)(about + 1); RTA_OK(item, left);
         item = RTA_NEXT(item, left)) {
        if (item->rta_type == UNIX_DIAG_NAME)
            has_name = RTA_PAYLOAD(item) == length && memcmp(RTA_DATA(item), name, length) == 0;
        else if (item->rta_type == ATTRIBUTE_USER)
            memcpy(user, RTA_DATA(item), sizeof *user);
    }
    return has_name && about->udiag_type == SOCK_STREAM;
}

static uid_t read_list(int fd, const char *name, size_t length)
{
    struct nlmsghdr messages[8192 / sizeof(struct nlmsghdr)];
    uid_t user;
    for (ssize_t left; (left = TEMP_FAILURE_RETRY(recv(fd, messages, sizeof messages, 0))) > 0;)
        for (struct nlmsghdr *message = messages; NLMSG_OK(message, left);
             message = NLMSG_NEXT(message, left)) {
            if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return geteuid();
            if (read_socket(message, name, length, &user))
                return user;
        }
    return geteuid();
}

uid_t opal_holder_of(const char *name, size_t length)
{
    const struct {
        struct nlmsghdr head;
        struct unix_diag_req body;
    } request = {{.nlmsg_len = sizeof request,
                  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                  .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
                 {.sdiag_family = AF_UNIX,
                  .udiag_states = UINT32_MAX,
                  .udiag_show = UDIAG_SHOW_NAME | SHOW_USER}};
    const int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return geteuid();
    const uid_t user =
        send(fd, &request, sizeof request, 0) > 0 ? read_list(fd, name, length) : geteuid();
    close(fd);
    return user;
}
