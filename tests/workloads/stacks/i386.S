/* i386.S - a 32-bit program, without libc, that divides its time between a loop and the kernel. */
	.text
	.globl _start
	.type _start, @function
_start:
	call hot32
	mov $1, %eax /* exit */
	xor %ebx, %ebx
	int $0x80
	.size _start, . - _start

	.type hot32, @function
hot32:
	mov $2000, %esi
1:	mov $100000, %ecx
2:	dec %ecx
	jnz 2b
	mov $355, %eax /* getrandom */
	mov $buffer, %ebx
	mov $16384, %ecx
	xor %edx, %edx
	int $0x80
	dec %esi
	jnz 1b
	ret
	.size hot32, . - hot32

	.lcomm buffer, 16384
	.section .note.GNU-stack, "", @progbits
