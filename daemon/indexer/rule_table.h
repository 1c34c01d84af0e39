/* rule_table.h - collects unwind rules from several sources, the most trusted first.
 *
 * After each source, rule_table_settle makes its rows visible to the queries below, by which
 * later sources fill only what is left. Failure to allocate sticks until rule_table_write. */
#pragma once

#include "daemon/indexer/index_writer.h"
#include "proto/unwind_rule.h"

struct rule_table;

struct address_range {
	uint64_t start;
	uint64_t end;
};

int rule_table_new(struct rule_table **ret);
void rule_table_free(struct rule_table *table);
DEFINE_CLEANUP(struct rule_table *, rule_table_free)

/* Where rows overlap, the one that starts later cuts the other short. */
void rule_table_add(struct rule_table *table, uint64_t start, uint64_t end,
                    const struct unwind_rule *rule);

/* Adds the rule for a signal handler's return code, which starts and ends at these addresses. */
void rule_table_add_sigreturn(struct rule_table *table, uint64_t start, uint64_t end);

void rule_table_settle(struct rule_table *table);

/* The first part of the range that has no rule; empty if there is none. */
struct address_range rule_table_next_gap(const struct rule_table *table, uint64_t start,
                                         uint64_t end);

/* Whether none of the range has a rule. */
bool rule_table_is_gap(const struct rule_table *table, uint64_t start, uint64_t end);

int rule_table_write(struct rule_table *table, struct index_writer *w);

/* The register that each slot of unwind_rule.saved is about. */
static const uint8_t saved_registers[UNWIND_SAVED_REGISTERS] = {
	UNWIND_RBX, UNWIND_RBP, UNWIND_R12, UNWIND_R13, UNWIND_R14, UNWIND_R15,
};

/* The rule for a frame that has pushed this many bytes since it was called. */
static inline struct unwind_rule rule_at_depth(int32_t bytes)
{
	return (struct unwind_rule){
		.kind = UNWIND_OFFSET,
		.cfa_register = UNWIND_RSP,
		.cfa_offset = bytes + 8,
	};
}
