/* system.c - small files and warnings, without stdio's buffers or the program's descriptors. */
#include "agentlib/system.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"

void system_read_text(const char *path, char *text, size_t size)
{
	long fd = RAW_SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	memset(text, 0, size);
	if (fd < 0)
		return;
	RAW_SYSCALL(SYS_read, fd, text, size - 1);
	RAW_SYSCALL(SYS_close, fd);
}

const char *system_text_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? found + strlen(key) : "";
}

void system_warn(const char *format, ...)
{
	char line[512] = "profd agent: ";
	size_t len = strlen(line);
	va_list args;

	va_start(args, format);
	(void)vsnprintf(line + len, sizeof(line) - len, format, args);
	va_end(args);

	len = strlen(line);
	text_make_printable(line, len);
	line[len] = '\n';
	RAW_SYSCALL(SYS_write, STDERR_FILENO, line, len + 1);
}
