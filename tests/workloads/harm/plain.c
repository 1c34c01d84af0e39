/* plain.c - spins in a thread and in a forked child, using nothing that musl lacks. */
#include "harm.h"

static void *spin(void *unused)
{
	await_answers(10);
	burn_for(0.05 * scale());
	return unused;
}

static void run(char **arguments)
{
	bool had_agent = agent_header;

	(void)arguments;
	pthread_join(start_thread(spin, NULL), NULL);

	pid_t child = fork();
	if (child == 0) {
		find_agent();
		CHECK(had_agent == (agent_header != NULL));
		await_answers(3);
		_exit(0);
	}
	await_child(child);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = { { "run", run }, { 0 } };

	(void)argc;
	return run_scenario(scenarios, argv);
}
