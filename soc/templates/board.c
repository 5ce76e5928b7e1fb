/* Start-up, traps and the console. The compiler's own library has memcpy and its kin. */
#include "board.h"

#include <stdarg.h>

enum { CHARACTER, EXIT, LOW_WORD, HIGH_WORD, FIGURE };
#define CONSOLE ((volatile uint32_t *)0x90000000u)
#define EXTERNAL_INTERRUPT 0x8000000Bu
#define READ_CSR(name, to) __asm__ volatile("csrr %0, " name : "=r"(to))

int main(void);
static void (*interrupt_handler)(void);

__attribute__((interrupt("machine"), aligned(4))) static void trap(void) {
    uint32_t cause, place, value;
    READ_CSR("mcause", cause);
    if (cause == EXTERNAL_INTERRUPT && interrupt_handler) {
        interrupt_handler();
        return;
    }
    READ_CSR("mepc", place);
    READ_CSR("mtval", value);
    printf("Trap: mcause %u, mepc 0x%08x, mtval 0x%08x\n", (unsigned)cause, (unsigned)place, (unsigned)value);
    exit(128 + (int)(cause & 31));
}

__attribute__((used)) void board_start(void) {
    __asm__ volatile("csrw mtvec, %0" : : "r"(trap));
    exit(main());
}

/* The loader has zeroed the variables. */
__attribute__((naked, section(".text.start"))) void _start(void) {
    __asm__ volatile("la sp, board_stack_top\n j board_start");
}

uint64_t board_cycles(void) {
    uint32_t high, low, again;
    do {
        READ_CSR("mcycleh", high);
        READ_CSR("mcycle", low);
        READ_CSR("mcycleh", again);
    } while (high != again);
    return (uint64_t)high << 32 | low;
}

void board_invalidate(uint64_t address, uint64_t bytes) {
    (void)address, (void)bytes;
    /* VexRiscv's instruction that empties the whole data cache. */
    __asm__ volatile(".word 0x500F" ::: "memory");
}

void board_on_interrupt(void (*handler)(void)) {
    interrupt_handler = handler;
    /* 0xBC0 masks the lines of VexRiscv's interrupt array. */
    __asm__ volatile("csrw 0xBC0, %0\n csrs mie, %1\n csrsi mstatus, 8" : : "r"((handler != NULL) << BOARD_INTERRUPT), "r"(1 << 11) : "memory");
}

void board_report(enum board_figure figure, uint64_t value) {
    CONSOLE[LOW_WORD] = (uint32_t)value;
    CONSOLE[HIGH_WORD] = (uint32_t)(value >> 32);
    CONSOLE[FIGURE] = figure;
}

void exit(int status) {
    CONSOLE[EXIT] = (uint32_t)status;
    for (;;) {}
}

int putchar(int character) {
    CONSOLE[CHARACTER] = (unsigned char)character;
    return character;
}

int puts(const char *text) {
    while (*text) putchar(*text++);
    return putchar('\n');
}

__attribute__((weak)) size_t strlen(const char *text) {
    size_t length = 0;
    while (((const volatile char *)text)[length]) length++;
    return length;
}

static int repeat(char character, int times) {
    for (int n = 0; n < times; n++) putchar(character);
    return times > 0 ? times : 0;
}

static int field(const char *prefix, const char *text, int length, int width, char flag) {
    const int used = (int)strlen(prefix) + length;
    int count = used + (flag == ' ' ? repeat(' ', width - used) : 0);
    while (*prefix) putchar(*prefix++);
    if (flag == '0') count += repeat('0', width - used);
    for (int n = 0; n < length; n++) putchar(text[n]);
    return count + (flag == '-' ? repeat(' ', width - used) : 0);
}

int printf(const char *format, ...) {
    va_list arguments;
    int count = 0;
    va_start(arguments, format);
    while (*format) {
        char flag = ' ', digits[20], *end = digits + sizeof digits, *text = end, kind;
        const char *prefix = "", *begun = format;
        int width = 0, longs = 0;
        if (*format++ != '%') {
            count += repeat(*begun, 1);
            continue;
        }
        if (*format == '0' || *format == '-') flag = *format++;
        while (*format >= '0' && *format <= '9') width = 10 * width + *format++ - '0';
        while (*format == 'l' || *format == 'z' || *format == 'h') longs += *format++ == 'l';
        kind = *format ? *format++ : '%';
        if (kind == 's') {
            text = va_arg(arguments, char *);
            end = text + strlen(text);
        } else if (kind == 'c' || kind == '%') {
            *--text = kind == 'c' ? (char)va_arg(arguments, int) : '%';
        } else if (kind == 'd' || kind == 'i' || kind == 'u' || kind == 'x' || kind == 'X' || kind == 'p') {
            const int is_signed = kind == 'd' || kind == 'i';
            const unsigned base = is_signed || kind == 'u' ? 10 : 16;
            uint64_t value = longs > 1   ? va_arg(arguments, uint64_t)
                             : is_signed ? (uint64_t)va_arg(arguments, int)
                                         : va_arg(arguments, unsigned);
            if (is_signed && (int64_t)value < 0) prefix = "-", value = -value;
            if (kind == 'p') prefix = "0x";
            do *--text = (kind == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[value % base];
            while (value /= base);
        } else {
            /* The size of an unknown argument is unknown too, so the rest is shown as it stands. */
            count += field("", begun, (int)strlen(begun), 0, ' ');
            break;
        }
        count += field(prefix, text, (int)(end - text), width, flag);
    }
    va_end(arguments);
    return count;
}
