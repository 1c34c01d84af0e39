/* ruleless.S - spins for ever in code whose caller neither rules nor a frame pointer can give. */
	.text
	.globl main
	.type main, @function
main:
	xor %ebp, %ebp
	mov $64, %eax
	sub %rax, %rsp
1:	jmp 1b
	.size main, . - main

	.section .note.GNU-stack, "", @progbits
