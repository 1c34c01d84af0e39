/* state.h - the sampler's maps and settings. */
#pragma once

#include "bpf/kernel.h"
#include "proto/bpf_records.h"

/* Fixed before loading. */
const volatile __u32 ring_bytes;
const volatile __u32 possible_cpus;
const volatile bool preempt_rt;

/* Set by locate_daemon. */
__u32 namespace_level;
__u64 namespace_address;

/* The daemon changes these at any time. */
volatile __u32 rule_epoch;
volatile __u32 has_exclusions;
volatile __u32 signal_at_syscall_exit;
volatile __u64 unknown_process_period_ns; /* For the fast clock; 0 if only known ones matter. */

#define RULE_CACHE_SIZE 4096
#define SAMPLE_WORDS 2304 /* Enough for every part of a sample at its largest. */

/* Keyed by file, so that it serves every process that runs the same code. */
struct cached_rule {
	__u64 key; /* The file, above 32 bits of address in it. */
	struct unwind_rule rule;
};

/* A copy of the stack from address to end. */
struct unwind_memory {
	__u64 address;
	__u64 end;
	__u8 bytes[PAGE_BYTES + sizeof(__u64)];
};

struct walk {
	struct unwind_state state;
	struct unwind_rule rule;
	struct mapping_entry mapping; /* That of the last frame. */
	struct unwind_memory memory;
};

/* All that one sample needs while it is taken. It lives in a map because the verifier would
 * track each of its values on the stack, and so never see two steps of the walk as alike. */
struct scratch {
	__u64 fast_phase_ns;
	__u32 word_count;
	__u32 signals_since_wakeup;
	struct saved_registers regs;
	struct sample_record sample;
	__u64 words[SAMPLE_WORDS];
	struct walk walk;
	struct stack_page_record page; /* For the sweep, which may sleep and so reserves nothing. */
	struct cached_rule rule_cache[RULE_CACHE_SIZE];
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_MAP(name, map_type, key_type, value_type, entries, flags)                           \
	struct {                                                                                   \
		__uint(type, map_type);                                                            \
		__uint(max_entries, entries);                                                      \
		__uint(map_flags, flags);                                                          \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
	} name SEC(".maps")
/* NOLINTEND(bugprone-macro-parentheses) */

/* The daemon sizes these two by the number of CPUs. A per-CPU array caps a value at 32 KiB. */
DEFINE_MAP(scratches, BPF_MAP_TYPE_ARRAY, __u32, struct scratch, 1, 0);
DEFINE_MAP(counters, BPF_MAP_TYPE_ARRAY, __u32, struct sampler_counters, 1, BPF_F_MMAPABLE);

DEFINE_MAP(processes, BPF_MAP_TYPE_LRU_HASH, __u32, struct process_entry, BPF_MAX_PROCESSES, 0);
DEFINE_MAP(rule_pages, BPF_MAP_TYPE_LRU_HASH, struct rule_page_key, struct rule_page,
           BPF_MAX_RULE_PAGES, 0);
DEFINE_MAP(rules, BPF_MAP_TYPE_ARRAY, __u32, struct unwind_rule, BPF_MAX_RULES, 0);

/* The cgroups that have been announced. */
DEFINE_MAP(cgroups, BPF_MAP_TYPE_LRU_HASH, __u64, __u32, BPF_MAX_CGROUPS, 0);
/* The value is non-zero for a pair that may be sampled. */
DEFINE_MAP(admissions, BPF_MAP_TYPE_LRU_HASH, struct admission_key, __u32, BPF_MAX_ADMISSIONS, 0);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

/* Hides a value's history from the compiler, which would otherwise drop or move the check that
 * the verifier needs to see. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

static __always_inline __u64 *next_word(struct scratch *s, __u32 room)
{
	__u64 index = s->word_count;

	OPAQUE(index);
	return index <= SAMPLE_WORDS - room ? &s->words[index] : NULL;
}

static __always_inline __u64 ring_used(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}
