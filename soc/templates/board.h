/* What firmware can use on Tilewright's RISC-V system. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

/* BOARD_ACCELERATOR is the address of the accelerator's registers, and BOARD_INTERRUPT the number of its interrupt.
 * The accelerator sees RAM at the addresses that the CPU does. */
#include "board_map.h"

/* The CPU's cycle counter. */
uint64_t board_cycles(void);

/* Drops the data cache's lines. It suits a driver's `invalidate` hook; the cache writes through. */
void board_invalidate(uint64_t address, uint64_t bytes);

/* Calls `handler` whenever the accelerator's irq is high. */
void board_on_interrupt(void (*handler)(void));

/* Hands a figure to `tilewright soc`, which shows it under the same name. */
enum board_figure { BOARD_CPU_CYCLES, BOARD_ACCELERATOR_CYCLES, BOARD_HARDWARE_CYCLES, BOARD_MISMATCHES };
void board_report(enum board_figure figure, uint64_t value);

/* printf knows %c, %s, %d, %i, %u, %x, %X, %p and %%, with a width, the flags 0 and -, and l, ll, z or h. */
int printf(const char *format, ...) __attribute__((format(printf, 1, 2)));
int puts(const char *text);
int putchar(int character);
void exit(int status) __attribute__((noreturn));
void *memcpy(void *to, const void *from, size_t bytes);
void *memmove(void *to, const void *from, size_t bytes);
void *memset(void *to, int value, size_t bytes);
int memcmp(const void *first, const void *second, size_t bytes);
size_t strlen(const char *text);

#endif
