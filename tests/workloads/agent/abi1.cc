// abi1.cc - a C++ program built against the first release of the API.
//
// A fixture: the assertions are what compiled programs rely on. Add to them, and never adapt them.
#include <profd.h>

#include <cstddef>

static_assert(PROFD_ERRUSE == 1 && PROFD_ERRRUN == 2 && PROFD_ERRMEM == 3 && PROFD_ERRIO == 4, "");
static_assert(PROFD_MODE_LEAF == 1 && PROFD_MODE_CALLGRAPH == 2, "");
static_assert(offsetof(profd_options, interval_ns) == 8 && offsetof(profd_options, context) == 16,
              "");
static_assert(offsetof(profd_options, mode) == 24 && offsetof(profd_options, signal) == 28, "");
static_assert(offsetof(profd_counters, samples) == 8 && offsetof(profd_counters, running) == 32,
              "");
static_assert(offsetof(profd_counters, daemon) == 36 && offsetof(profd_counters, signal) == 40, "");
static_assert(offsetof(profd_frame, anchor) == 24 && offsetof(profd_frame, flags) == 46, "");
static_assert(offsetof(profd_runtime, callback) == 24 && offsetof(profd_runtime, dispatch) == 48,
              "");

int main()
{
	// Shorter than any release's, so the library must neither read nor write the rest.
	profd_options options = {};
	profd_counters counters = {};

	options.size = offsetof(profd_options, mode);
	options.mode = 99;
	counters.size = offsetof(profd_counters, running);
	counters.running = 7;
	return profd_start(&options) || profd_report(&counters) || counters.running != 7 ||
	       profd_label_set("language", "c++") || profd_stop();
}
