# The example interpreter, the Lua module's other name, and the tests of further runtime versions.
.PHONY: examples test-runtimes install-lua-module uninstall-lua-module
examples: $(BUILD)/examples/tiny

$(BUILD)/examples/%: examples/%.c $(BUILD)/libprofd.so
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -Iagentlib $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< \
		-L$(BUILD) -lprofd -Wl,-rpath,'$$ORIGIN/..'
tidy/examples/%: TIDY_EXTRA_FLAGS = -Iagentlib

# Each Lua looks for modules in a folder of its own version; LuaJIT uses 5.1's.
LUA_MODULES = $(foreach version,5.1 5.3 5.4,$(DESTDIR)$(LIBDIR)/lua/$(version)/profd.so)

install: install-lua-module
install-lua-module:
	install -d $(dir $(LUA_MODULES))
	for module in $(LUA_MODULES); do ln -sf ../../$(AGENT_SONAME) $$module || exit; done

uninstall: uninstall-lua-module
uninstall-lua-module:
	rm -f $(LUA_MODULES)

test-runtimes:
	@scripts/packages install build demo test
	@scripts/fetch-runtimes $(BUILD)/runtimes
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@tests/run-runtimes $(BUILD)/runtimes

$(BUILD)/tests/unit/test_runtime_memory: \
	$(call objects_of,agentlib/system.c base/text.c $(wildcard agentlib/runtimes/memory*.c))
