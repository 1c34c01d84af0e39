# What reads executable files: libiberty demangles, liblzma opens MiniDebugInfo, zlib checks a
# debuglink's CRC, and Zydis decodes code that has no unwind table.
COMMON_LIBS += -lelf -liberty -lz
DAEMON_LIBS += -llzma -lZydis
CLI_LIBS += -ldw -lgcrypt

$(BUILD)/tests/tools/%: $(BUILD)/obj/tests/tools/%.o $(addprefix $(BUILD)/obj/,daemon.a common.a)
	@mkdir -p $(@D)
	$(LINK) $(DAEMON_LIBS) $(COMMON_LIBS)

# Built whenever the tests are.
test-programs: $(BUILD)/tests/tools/dump_index
