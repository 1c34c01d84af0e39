/* sideband_event.c - decodes the records that perf_event_open(2) describes under "MMAP layout". */
#include "daemon/sampler/sideband_event.h"

#include <linux/perf_event.h>
#include <sys/sysmacros.h>

#include "base/cursor.h"

static enum sideband_type decode_task(struct cursor *c, enum sideband_type type,
                                      struct sideband_event *e)
{
	e->pid = cursor_u32(c);
	e->parent_pid = cursor_u32(c);
	e->tid = cursor_u32(c);
	return e->pid != 0 && e->pid == e->tid ? type : SIDEBAND_IGNORED;
}

static enum sideband_type decode_comm(struct cursor *c, uint16_t misc, struct sideband_event *e)
{
	e->pid = cursor_u32(c);
	e->tid = cursor_u32(c);
	e->comm = cursor_string(c);
	if (e->pid == 0 || e->pid != e->tid)
		return SIDEBAND_IGNORED;
	return misc & PERF_RECORD_MISC_COMM_EXEC ? SIDEBAND_EXEC : SIDEBAND_RENAME;
}

static enum sideband_type decode_map(struct cursor *c, struct sideband_event *e)
{
	e->pid = cursor_u32(c);
	e->tid = cursor_u32(c);
	e->start = cursor_u64(c);
	e->end = e->start + cursor_u64(c);
	e->offset = cursor_u64(c);

	uint32_t major = cursor_u32(c), minor = cursor_u32(c);
	e->file.device = makedev(major, minor);
	e->file.inode = cursor_u64(c);
	e->file.inode_generation = cursor_u64(c);
	cursor_u64(c); /* Protection and flags. */
	e->file.path = cursor_string(c);
	return e->pid != 0 && e->start < e->end ? SIDEBAND_MAP : SIDEBAND_IGNORED;
}

static enum sideband_type decode_kernel_code(struct cursor *c, struct sideband_event *e)
{
	e->start = cursor_u64(c);
	e->end = e->start + cursor_u32(c);
	cursor_u16(c); /* The kind of code. */

	uint16_t flags = cursor_u16(c);
	e->symbol = cursor_string(c);
	return flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? SIDEBAND_IGNORED
	                                                    : SIDEBAND_KERNEL_CODE;
}

struct sideband_event sideband_event_decode(const void *record, size_t len)
{
	struct sideband_event e = { 0 };
	struct cursor whole = cursor_over(record, len);
	struct perf_event_header header;

	cursor_read(&whole, &header, sizeof(header));
	struct cursor body = cursor_nested(&whole, cursor_left(&whole) - sizeof(e.time_ns));
	e.time_ns = cursor_u64(&whole);

	switch (header.type) {
	case PERF_RECORD_FORK:
		e.type = decode_task(&body, SIDEBAND_FORK, &e);
		break;
	case PERF_RECORD_EXIT:
		e.type = decode_task(&body, SIDEBAND_EXIT, &e);
		break;
	case PERF_RECORD_COMM:
		e.type = decode_comm(&body, header.misc, &e);
		break;
	case PERF_RECORD_MMAP2:
		e.type = decode_map(&body, &e);
		break;
	case PERF_RECORD_KSYMBOL:
		e.type = decode_kernel_code(&body, &e);
		break;
	case PERF_RECORD_LOST:
		cursor_u64(&body); /* The event's id. */
		e.lost = cursor_u64(&body);
		e.type = SIDEBAND_LOST;
		break;
	default:
		break;
	}
	if (body.failed)
		e.type = SIDEBAND_IGNORED;
	return e;
}
