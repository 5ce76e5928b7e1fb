// Stream ends on files. A record is {flags, keep, data}, where the flags byte has last in bit 0 and user in 1.
// Each moves beats until `count` reaches `limit`, which the cocotb test raises for every job.
// A reset drops the rest of the job.

`ifdef TILEWRIGHT_MAIN
import "DPI-C" function chandle bench_file(int descriptor);
import "DPI-C" function byte bench_get(chandle file);
import "DPI-C" function void bench_put(chandle file, byte value);
`endif

module bench$source #(parameter NAME = "", FILE = "", BYTES = 1, RECORD = 24, SALT = 0) (
  input clk, input resetn, input [31:0] seed, stall, input [63:0] limit, input stuck,
  output reg tvalid = 0, input tready, output [8*BYTES-1:0] tdata, output [BYTES-1:0] tkeep,
  output tlast, output tuser, output reg [63:0] count = 0, output reg fault = 0
);
  localparam FLAGS = 8 * BYTES + (BYTES + 7) / 8 * 8;
  integer file, got;
  reg [RECORD-1:0] fetched = 0, record = 0;
  reg [63:0] offered = 0, skipped;
  wire pause;
  bench$dice #(SALT) dice (clk, resetn, seed, stall, pause);
  assign {tkeep, tdata} = record[9*BYTES-1:0];
  assign {tuser, tlast} = record[FLAGS+:2];
`ifdef TILEWRIGHT_MAIN
  chandle handle;
  initial begin file = $fopen(FILE, "rb"); handle = bench_file(file); end
  task fetch; for (got = RECORD - 8; got >= 0; got = got - 8) fetched[got+:8] = bench_get(handle); endtask
`else
  initial file = $fopen(FILE, "rb");
  task fetch; got = $fread(fetched, file); endtask
`endif

  always @(posedge clk) if (!resetn) begin
    for (skipped = offered; skipped < limit; skipped = skipped + 1) fetch;
    {tvalid, offered, count} <= {1'b0, limit, limit};
  end else begin
    if (tvalid && tready) count <= count + 1;
    if (!tvalid || tready) begin
      if (offered != limit && !pause && file != 0) begin
        fetch;
        record <= fetched;
        tvalid <= 1;
        offered <= offered + 1;
      end else begin
        // Junk, so that a design which looks at an idle bus is found out.
        record <= ~fetched;
        tvalid <= 0;
      end
    end
    if (tready !== 1'b0 && tready !== 1'b1 && !fault) begin
      $display("FAULT input %0s: ready is X", NAME); fault <= 1;
    end
    if (stuck && count != limit)
      $display("FAULT input %0s is stuck: the design took %0d of %0d beats", NAME, count, limit);
  end
endmodule

module bench$sink #(parameter NAME = "", FILE = "", BYTES = 1, RECORD = 24, PIECE = 24, SALT = 0) (
  input clk, input resetn, input [31:0] seed, stall, input lazy, input [63:0] limit, input stuck, input flush,
  input tvalid, output reg tready = 0, input [8*BYTES-1:0] tdata, input [BYTES-1:0] tkeep,
  input tlast, input tuser, output reg [63:0] count = 0, output fault
);
  localparam FLAGS = 8 * BYTES + (BYTES + 7) / 8 * 8;
  integer file, piece;
  reg [RECORD-1:0] record = 0;
  reg surplus = 0;
  wire pause, broken;
  reg [8*BYTES-1:0] mask;
  integer place;
  always_comb for (place = 0; place < BYTES; place = place + 1) mask[8*place+:8] = {8{tkeep[place]}};
  wire [8*BYTES-1:0] live = tdata & mask;
  bench$dice #(SALT) dice (clk, resetn, seed, stall, pause);
  bench$rules #({"output ", NAME}, 9 * BYTES + 2) rules (
    clk, resetn, tvalid, tready, {tuser, tlast, tkeep, live}, broken
  );
  assign fault = broken || surplus;
`ifdef TILEWRIGHT_MAIN
  chandle handle;
  initial begin file = $fopen(FILE, "w"); handle = bench_file(file); end
  task print; for (piece = RECORD - 8; piece >= 0; piece = piece - 8) bench_put(handle, record[piece+:8]); endtask
`else
  initial file = $fopen(FILE, "w");
  // In pieces, since Verilator prints only so many bits at once.
  task print;
    for (piece = RECORD - PIECE; piece >= 0; piece = piece - PIECE) $fwrite(file, "%h", record[piece+:PIECE]);
  endtask
`endif

  always @(posedge clk) if (!resetn) count <= limit; else begin
    tready <= !pause && (!lazy || tvalid && !tready);
    if (tvalid && count == limit) begin
      if (!surplus) $display("FAULT output %0s: a beat follows the %0d that were expected", NAME, limit);
      surplus <= 1;
    end else if (tvalid && tready) begin
      record[9*BYTES-1:0] = {tkeep, live};
      record[FLAGS+:2] = {tuser, tlast};
      print;
      count <= count + 1;
    end
    if (flush) $fflush(file);
    if (stuck && count != limit)
      $display("FAULT output %0s is stuck: the design gave %0d of %0d beats", NAME, count, limit);
  end
endmodule
