// The host's end of a board's serial line, under Verilator. It drives the pins bit by bit, at the nominal baud rate.
//
// A request on standard input is a letter and a 32-bit count. `W` sends that many bytes, which follow it. `R` waits for
// that many, and answers with the cycles so far, the count that came, and the bytes.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "Vtop.h"
#include "verilated.h"

static const double PATIENCE_BITS = 400;  // A read gives up after this long a silence
static const uint64_t POWER_UP_CYCLES = 2048;

int main(int argc, char** argv) {
    VerilatedContext context;
    context.commandArgs(argc, argv);
    context.threads(1);
    Vtop top(&context, "");
    const double bit_cycles = atof(argv[1]);
    uint64_t cycle = 0, heard = 0;
    std::vector<uint8_t> received;
    int bit = -1, byte = 0;
    double sample = 0;

    auto tick = [&] {
        for (int level : {0, 1}) top.oscillator = level, top.eval_step();
        if (++cycle < POWER_UP_CYCLES) return;
        if (bit < 0) {
            if (!top.tx) bit = byte = 0, sample = cycle + 1.5 * bit_cycles, heard = cycle;
        } else if (cycle >= sample) {
            if (bit == 8 && top.tx) received.push_back(byte);
            byte |= top.tx << bit;
            bit = bit == 8 ? -1 : bit + 1;
            sample += bit_cycles;
        }
    };

    top.rx = 1;
    while (cycle < POWER_UP_CYCLES) tick();
    uint32_t count;
    for (int request; (request = getchar()) != EOF && fread(&count, 4, 1, stdin);) {
        if (request == 'W') {
            for (double edge = cycle; count--;) {
                const int frame = getchar() << 1 | 1 << 9;
                for (int n = 0; n < 10; n++)
                    for (top.rx = frame >> n & 1, edge += bit_cycles; cycle < edge;) tick();
            }
            continue;
        }
        for (heard = cycle; received.size() < count && cycle - heard < PATIENCE_BITS * bit_cycles;) tick();
        if (received.size() < count) count = received.size();
        fwrite(&cycle, 8, 1, stdout), fwrite(&count, 4, 1, stdout), fwrite(received.data(), 1, count, stdout);
        fflush(stdout);
        received.erase(received.begin(), received.begin() + count);
    }
    return 0;
}
