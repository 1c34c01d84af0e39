/* rows.S - FUNCTIONS functions of ROWS unwind rows each. main spins in the last of them. */

/* The table is spelt out, since the assembler takes seconds over so many .cfi directives. */
	.section .eh_frame, "a", @progbits
common:
	.long 2f - 1f
1:	.long 0
	.byte 1
	.asciz "zR"
	.byte 1, 0x78, 16, 1, 0x1b /* Alignments 1 and -8, rip, and pc-relative ranges. */
	.byte 0x0c, 7, 8           /* DW_CFA_def_cfa: rsp + 8 */
	.byte 0x90, 1              /* DW_CFA_offset: rip at CFA - 8 */
	.balign 8, 0
2:

/* Twice DW_CFA_advance_loc 1 and DW_CFA_def_cfa_offset: 16, then 8. */
#define TWO_ROWS "\x41\x0e\x10\x41\x0e\x08"
#define TEN_ROWS TWO_ROWS, TWO_ROWS, TWO_ROWS, TWO_ROWS, TWO_ROWS

.macro function
	.text
3:	.fill ROWS / 2, 2, 0x5850 /* push %rax; pop %rax */
	ret
	.section .eh_frame
	.long 2f - 1f
1:	.long 1b - common, 3b - ., ROWS + 1
	.byte 0
	.rept ROWS / 30
	.ascii TEN_ROWS, TEN_ROWS, TEN_ROWS
	.endr
	.balign 8, 0
2:
	.text
.endm

	.rept FUNCTIONS - 1
	function
	.endr

	.type many_rows, @function
many_rows:
	function
	.size many_rows, . - many_rows

	.globl main
	.type main, @function
main:
	.cfi_startproc
	push %rbx
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbx, -16
	mov $400000000 / ROWS, %ebx
1:	call many_rows
	dec %ebx
	jnz 1b
	xor %eax, %eax
	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc
	.size main, . - main

	.section .note.GNU-stack, "", @progbits
