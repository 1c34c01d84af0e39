/* message.c - sends and receives packets that carry descriptors. */
#include "daemon/workers/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(JOB_MAX_FDS * sizeof(int))];
};

int message_send(int channel, struct message_head head, const void *body, size_t body_bytes,
                 const int *fds, size_t fd_count)
{
	struct iovec parts[] = { { &head, sizeof(head) }, { (void *)body, body_bytes } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	union fd_space space = { .bytes = { 0 } };

	if (fd_count > 0) {
		space.header.cmsg_level = SOL_SOCKET;
		space.header.cmsg_type = SCM_RIGHTS;
		space.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(CMSG_DATA(&space.header), fds, fd_count * sizeof(int));
		packet.msg_control = &space;
		packet.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(channel, &packet, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int message_receive(int channel, int flags, struct message *ret)
{
	struct iovec parts[] = { { &ret->head, sizeof(ret->head) },
		                 { ret->body, sizeof(ret->body) } };
	union fd_space space;
	struct msghdr packet = {
		.msg_iov = parts,
		.msg_iovlen = ARRAY_SIZE(parts),
		.msg_control = &space,
		.msg_controllen = sizeof(space),
	};

	memset(ret, 0, sizeof(*ret));
	memset(ret->fds, -1, sizeof(ret->fds));

	ssize_t n = TEMP_FAILURE_RETRY(recvmsg(channel, &packet, flags | MSG_CMSG_CLOEXEC));
	if (n <= 0)
		return n < 0 ? -errno : -EPIPE;

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);
	if (rights && rights->cmsg_type == SCM_RIGHTS)
		memcpy(ret->fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
	/* The kernel drops a descriptor for which the receiver has no room. */
	if (ret->head.type == MESSAGE_RESULT && (packet.msg_flags & MSG_CTRUNC))
		ret->head.value = -EMFILE;
	return 0;
}

void message_close_fds(struct message *m)
{
	for (size_t i = 0; i < JOB_MAX_FDS; i++) {
		closep(&m->fds[i]);
		m->fds[i] = -1;
	}
}
