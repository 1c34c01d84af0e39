# Compiles the kernel side and embeds it in the daemon as a libbpf skeleton.
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -I. -ffile-prefix-map=$(CURDIR)=. \
	-idirafter /usr/include/$(shell $(CC) -print-multiarch) \
	-Wall -Wextra -Wshadow $(if $(WERROR),-Werror)
BPF_SKELETON := $(BUILD)/gen/sampler.skel.h

$(BUILD)/obj/bpf/sampler.bpf.o: bpf/sampler.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -MT $@ -MF $(@:.o=.d) -c $< -o $@.full
	$(BPFTOOL) gen object $@ $@.full

$(BPF_SKELETON): $(BUILD)/obj/bpf/sampler.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name sampler_bpf > $@

$(BUILD)/obj/daemon/sampler/sampler.o $(BUILD)/obj/daemon/sampler/waits.o: $(BPF_SKELETON)
