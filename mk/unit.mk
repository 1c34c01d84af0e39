# Each tests/unit/test_NAME.c is a cmocka program, linked against whatever it uses.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(addprefix $(BUILD)/obj/,daemon.a cli.a common.a)
	@mkdir -p $(@D)
	$(LINK) -lcmocka $(DAEMON_LIBS) $(CLI_LIBS) $(COMMON_LIBS)

.PHONY: unit-tests
unit-tests: $(UNIT_TESTS)
