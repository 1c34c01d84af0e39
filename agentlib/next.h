/* next.h - the functions that the agent's wrappers stand in front of. */
#pragma once

#define WRAPPED_FUNCTIONS(X)                                                                       \
	X(sigaction)                                                                               \
	X(signal)                                                                                  \
	X(sysv_signal)                                                                             \
	X(sigset)                                                                                  \
	X(pthread_create)                                                                          \
	X(execve)                                                                                  \
	X(execv)                                                                                   \
	X(execvp)                                                                                  \
	X(execvpe)                                                                                 \
	X(fexecve)                                                                                 \
	X(execveat)                                                                                \
	X(prctl)                                                                                   \
	X(syscall)                                                                                 \
	X(_exit)

#define NEXT_ENUMERATOR(name) NEXT_##name,
enum next_function {
	WRAPPED_FUNCTIONS(NEXT_ENUMERATOR) NEXT_FUNCTIONS
};

/* Looks them all up, so that a wrapper called in a signal handler or after vfork never enters
 * the loader. */
void next_resolve(void);

/* NULL until next_resolve has run, and if the C library lacks the function. */
void *next_if_resolved(enum next_function function);

/* Looks it up first when called before the agent's constructor. */
void *next_address(enum next_function function);

#define NEXT(name) ((__typeof__(&(name)))next_address(NEXT_##name))
