# The targets that install missing packages and need root: demo, test, bench and soak.
# Each builds in a second make, which starts after the compilers have been installed.
JOBS ?= $(shell nproc)
SUBMAKE_FLAGS = --silent --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

# One instrumented build serves the unit tests and the fuzzers.
SANITIZE_CFLAGS := -O1 -g -fno-omit-frame-pointer -fno-sanitize-recover=all \
	-fsanitize=address,undefined,fuzzer-no-link
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))

$(BUILD)/tests/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(addprefix $(BUILD)/obj/,daemon.a cli.a common.a)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $(DAEMON_LIBS) $(CLI_LIBS) $(COMMON_LIBS)

.PHONY: demo test test-programs sanitized fuzzers bench soak
fuzzers: $(FUZZERS)

sanitized:
	@$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(BUILD)/sanitize CC='$(CLANG)' CFLAGS='$(SANITIZE_CFLAGS)' \
		WERROR= $(or $(ONLY),unit-tests fuzzers)

test-programs: all agent-musl sanitized deb

demo:
	@scripts/packages install build demo
	@echo "Building profd..." >&2
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@tests/run --exec scripts/demo

test:
	@scripts/packages install build demo test deb $$(command -v npm >/dev/null || echo node)
	@echo "Building profd and its tests..." >&2
	@$(MAKE) $(SUBMAKE_FLAGS) test-programs
	@tests/run-all

BENCH ?= $(patsubst tests/bench/bench_%.py,%,$(sort $(wildcard tests/bench/bench_*.py)))
bench:
	@scripts/packages install build demo test bench
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@status=0; for name in $(BENCH); do \
		tests/run --exec /usr/bin/python3 tests/bench/bench_$$name.py || status=1; \
	done; exit $$status

soak:
	@scripts/packages install build demo test deb soak
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@$(MAKE) $(SUBMAKE_FLAGS) deb
	@status=0; tests/run -s -v tests/soak || status=1; \
		tests/run --guest tests/soak || status=1; \
		tests/run --guest --kernel 6.12 tests/system tests/guest tests/soak || status=1; \
		exit $$status
