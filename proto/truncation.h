/* truncation.h - the REASON in a stack's [truncated: REASON] frame. */
#pragma once

#include "proto/unwind_state.h"

/* NULL for an end that cuts nothing. Recordings store these, so they must not change. */
static inline const char *truncation_reason(enum unwind_end end)
{
	static const char *const names[UNWIND_ENDS] = {
		[UNWIND_END_TOO_DEEP] = "too deep",
		[UNWIND_END_NO_RULE] = "no rule",
		[UNWIND_END_UNREADABLE] = "unreadable",
		[UNWIND_END_FILE_GONE] = "file gone",
		[UNWIND_END_BAD_FILE] = "bad file",
		[UNWIND_END_NOT_INDEXED] = "not indexed yet",
		[UNWIND_END_UNKNOWN_CODE] = "unknown code",
		[UNWIND_END_MAPPING_REPLACED] = "mapping replaced",
		[UNWIND_END_32_BIT] = "32-bit",
		[UNWIND_END_OVERLOAD] = "overload",
		[UNWIND_END_NOT_ADMITTED] = "exclusion not yet checked",
	};

	return end < UNWIND_ENDS ? names[end] : 0;
}
