/* rows.S - FUNCTIONS functions of ROWS unwind rows each. main spins in the last of them. */
	.text
.macro function
	.cfi_startproc
	.rept ROWS / 2
	push %rax
	.cfi_adjust_cfa_offset 8
	pop %rax
	.cfi_adjust_cfa_offset -8
	.endr
	ret
	.cfi_endproc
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
	mov $800000000 / ROWS, %ebx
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
