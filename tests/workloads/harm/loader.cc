// loader.cc - threads that live in the loader, the unwinder and the allocator.
#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <stdexcept>

#include "harm.h"

extern "C" void *__libc_malloc(size_t size);

static __thread volatile bool allocating;
static std::atomic<bool> stop;

extern "C" void *malloc(size_t size)
{
	CHECK(!allocating);
	allocating = true;
	burn(500);

	void *memory = __libc_malloc(size);
	allocating = false;
	return memory;
}

static void *load(void *path)
{
	while (!stop) {
		void *library = dlopen(static_cast<char *>(path), RTLD_NOW);

		CHECK(library);
		reinterpret_cast<void (*)()>(dlsym(library, "touch_tls"))();
		dlclose(library);
	}
	return nullptr;
}

static void *iterate(void *)
{
	while (!stop)
		dl_iterate_phdr([](dl_phdr_info *, size_t, void *) { return 0; }, nullptr);
	return nullptr;
}

static void *throw_and_catch(void *)
{
	while (!stop) {
		try {
			throw std::runtime_error("again");
		} catch (const std::runtime_error &) {
			burnt++;
		}
	}
	return nullptr;
}

// busy LIBRARY
static void busy(char **arguments)
{
	const pthread_t threads[] = {
		start_thread(load, arguments[0]),
		start_thread(iterate, nullptr),
		start_thread(throw_and_catch, nullptr),
	};

	for (double end = usual_end() + 0.2; before(end);) {
		for (size_t i = 0; i < 100; i++) {
			void *volatile memory = malloc(i * 64);

			free(memory);
		}
	}
	stop = true;
	for (pthread_t thread : threads)
		pthread_join(thread, nullptr);
}

int main(int, char **argv)
{
	static const scenario scenarios[] = { { "busy", busy }, {} };

	return run_scenario(scenarios, argv);
}
