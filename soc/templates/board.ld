/* The program and 1 MiB of stack share the lowest 16 MiB of RAM. */
ENTRY(_start)
MEMORY { program : ORIGIN = 0, LENGTH = 15M }
SECTIONS {
    .text : { KEEP(*(.text.start)) *(.text .text.*) } > program
    .data : { *(.rodata .rodata.* .srodata .srodata.* .data .data.* .sdata .sdata.*) } > program
    .bss : { *(.sbss .sbss.* .bss .bss.* COMMON) } > program
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}
board_stack_top = 16M;
