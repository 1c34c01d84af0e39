# libprofd.so: every .c under agentlib/, and the few shared files that need only libc.
AGENT_SONAME := libprofd.so.0
AGENT_SOURCES := $(call sources_in,agentlib) proto/agent_labels.c proto/agent_options.c \
	base/parse.c base/suggest.c base/text.c
AGENT_OBJECTS := $(AGENT_SOURCES:%.c=$(BUILD)/agent/%.o)
MUSL_AGENT_OBJECTS := $(AGENT_SOURCES:%.c=$(BUILD)/musl/%.o)
MUSL_CC ?= musl-gcc

# The library is loaded into every process of a service, so the rest is built for size.
AGENT_HOT_SOURCES := $(addprefix agentlib/,block_sigsafe.c handler_sigsafe.c context.c) \
	agentlib/runtimes/python%_sigsafe.c agentlib/runtimes/memory_sigsafe.c

# These follow the builder's flags, and win. Fortified calls do not exist in musl, whose programs
# may inherit the preload; sanitizers cannot run in the handler; some wrappers need tail calls;
# and link-time optimisation would hide from the tests what the handler's objects import.
AGENT_CFLAGS = $(if $(filter $(AGENT_HOT_SOURCES),$<),-O2,-Os) \
	-fPIC -fvisibility=hidden -ftls-model=initial-exec -fno-plt -fno-lto \
	-fno-sanitize=all -Wp,-U_FORTIFY_SOURCE
AGENT_COMPILE = $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) $(AGENT_CFLAGS) \
	-MMD -MP -c $< -o $@
# -z nodelete, since the handler outlives any dlclose.
AGENT_LINK = -shared $(PROJECT_LDFLAGS) $(LDFLAGS) -fno-sanitize=all -o $@ $(filter %.o,$^) \
	-Wl,-soname,$(AGENT_SONAME),--version-script=agentlib/libprofd.map \
	-Wl,-z,nodelete,-z,defs,-Bsymbolic-functions

PROGRAMS += $(BUILD)/libprofd.so

$(BUILD)/agent/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(AGENT_COMPILE)

$(BUILD)/libprofd.so: $(AGENT_OBJECTS) agentlib/libprofd.map
	$(CC) $(AGENT_LINK)
	@ln -sf libprofd.so $(@D)/$(AGENT_SONAME)

# musl-gcc hides /usr/include, where the kernel's headers are.
$(BUILD)/musl/%.o: %.c
	@mkdir -p $(@D)
	$(MUSL_CC) -idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu $(AGENT_COMPILE)

$(BUILD)/musl/libprofd.so: $(MUSL_AGENT_OBJECTS) agentlib/libprofd.map
	$(MUSL_CC) $(AGENT_LINK)
	@ln -sf libprofd.so $(@D)/$(AGENT_SONAME)

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

.PHONY: agent-musl install-agent
agent-musl: $(BUILD)/musl/libprofd.so

install-agent: $(BUILD)/libprofd.so
	install -D -m 644 $< $(DESTDIR)$(LIBDIR)/libprofd.so.$(VERSION)
	ln -sf libprofd.so.$(VERSION) $(DESTDIR)$(LIBDIR)/$(AGENT_SONAME)
	ln -sf $(AGENT_SONAME) $(DESTDIR)$(LIBDIR)/libprofd.so
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR) agentlib/profd.h agentlib/profd_runtime.h
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/man/man3 agentlib/libprofd.3
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	sed -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		agentlib/libprofd.pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/libprofd.pc

-include $(wildcard $(AGENT_OBJECTS:.o=.d) $(MUSL_AGENT_OBJECTS:.o=.d))

PROGRAMS += $(BUILD)/examples/self_profile

$(BUILD)/examples/self_profile: examples/self_profile.c $(BUILD)/libprofd.so
	@mkdir -p $(@D)
	$(CC) -Iagentlib $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< \
		-L$(BUILD) -lprofd -Wl,-rpath,'$$ORIGIN/..'
