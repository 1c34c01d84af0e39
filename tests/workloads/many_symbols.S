/* many_symbols.S - makes the program that it is linked into large and slow to index. */
	.macro function
filler_\@:
	.type filler_\@, @function
	.cfi_startproc
	ret
	.cfi_endproc
	.size filler_\@, 1
	.endm

	.text
	.rept 60000
	function
	.endr

	.section .rodata
	.fill 17 << 20, 1, 1

	.section .note.GNU-stack, "", @progbits
