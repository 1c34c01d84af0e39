# The pprof format packs its messages with code that protoc-c generates.
PROTOC_C ?= protoc-c
CLI_LIBS += -lprotobuf-c -lz
CLI_OBJECTS += $(BUILD)/obj/gen/pprof.pb-c.o

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: cli/formats/%.proto
	@mkdir -p $(@D)
	$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/obj/gen/%.pb-c.o: $(BUILD)/gen/%.pb-c.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/obj/cli/formats/pprof.o: $(BUILD)/gen/pprof.pb-c.h
