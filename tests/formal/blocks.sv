// What the stream blocks promise. Every input is free but for the assumptions, and `rst` may come at any time.
// Registers of the block start with any value. The block under proof is the module `dut`.

// High once a cycle of reset has passed. The first cycle is one.
module after_reset (input clk, rst, output reg live = 0);
  always @(posedge clk) live <= 1;
  always @* if (!live) assume (rst);
endmodule

// The handshake: an offer stays, unchanged, until it is taken. Assumed of inputs and asserted of outputs.
module offer #(parameter BITS = 1, GIVEN = 0) (input clk, rst, valid, ready, input [BITS-1:0] payload);
  reg waiting = 0;
  reg [BITS-1:0] offered;
  always @(posedge clk) {waiting, offered} <= {!rst && valid && !ready, payload};
  always @* if (waiting) begin
    if (GIVEN) assume (valid && payload == offered);
    else assert (valid && payload == offered);
  end
endmodule

// Items leave once each, in order and unchanged, and one that is inside is offered within LATENCY cycles.
// It follows one item, chosen freely, so what holds of that one holds of all.
module in_order #(parameter BITS = 1, DEPTH = 1, LATENCY = 1) (
  input clk, rst, live, push, input [BITS-1:0] in, input valid, ready, input [BITS-1:0] out
);
  wire follow = $anyseq;
  wire pop = valid && ready;
  reg [$clog2(DEPTH + 2)-1:0] level, ahead;
  reg [1:0] silent;
  reg following;
  reg [BITS-1:0] item;
  always @(posedge clk) begin
    level <= level + push - pop;
    silent <= level != 0 && !valid ? silent + 1 : 0;
    if (!following) {following, ahead, item} <= {push && follow, level - pop, in};
    else if (pop) {following, ahead} <= {ahead != 0, ahead - 1'b1};
    if (rst) {level, silent, following} <= 0;
  end
  always @* if (live) begin
    assert (level <= DEPTH && silent < LATENCY);
    if (valid) assert (level != 0);
    if (valid && following && ahead == 0) assert (out == item);
  end
endmodule

module queue_proof #(parameter DEPTH = 2, LATENCY = 1) (input clk, rst, i_valid, o_ready, input [1:0] i_payload);
  wire live, i_ready, o_valid;
  wire [1:0] o_payload;
  dut dut (.*);
  after_reset start (.*);
  offer #(2) out (clk, rst, o_valid, o_ready, o_payload);
  in_order #(2, DEPTH, LATENCY) order (clk, rst, live, i_valid && i_ready, i_payload, o_valid, o_ready, o_payload);
endmodule

module fork_proof (input clk, rst, i_valid, o_0_ready, o_1_ready, o_2_ready, input [1:0] i_payload);
  wire live, i_ready, o_0_valid, o_1_valid, o_2_valid;
  wire [1:0] o_0_payload, o_1_payload, o_2_payload;
  dut dut (.*);
  after_reset start (.*);
  offer #(2, 1) in (clk, rst, i_valid, i_ready, i_payload);
  wire [2:0] valid = {o_2_valid, o_1_valid, o_0_valid}, moves = valid & {o_2_ready, o_1_ready, o_0_ready};
  reg [2:0] served;
  always @(posedge clk) served <= rst || i_valid && i_ready ? 0 : served | moves;
  always @* if (live) begin
    assert (valid == ({3{i_valid}} & ~served));
    assert ({o_2_payload, o_1_payload, o_0_payload} == {3{i_payload}});
    if (i_valid) assert (i_ready == &(served | moves));
  end
endmodule

module join_proof (input clk, rst, i0_valid, i1_valid, o_ready, input [1:0] i0_payload, i1_payload);
  wire i0_ready, i1_ready, o_valid;
  wire [3:0] o_payload;
  dut dut (.*);
  offer #(2, 1) in0 (clk, rst, i0_valid, i0_ready, i0_payload);
  offer #(2, 1) in1 (clk, rst, i1_valid, i1_ready, i1_payload);
  offer #(4) out (clk, rst, o_valid, o_ready, o_payload);
  always @* begin
    assert (o_valid == (i0_valid && i1_valid) && o_payload == {i1_payload, i0_payload});
    assert ({i0_valid && i0_ready, i1_valid && i1_ready} == {2{o_valid && o_ready}});
  end
endmodule

// Pieces have 2 bits and `last`. An early last piece fills the rest of its word.
module pack_proof #(parameter RATIO = 3) (input clk, rst, i_valid, o_ready, input [2:0] i_payload);
  wire live, i_ready, o_valid, completes;
  wire [2*RATIO:0] o_payload;
  dut dut (.*);
  after_reset start (.*);
  offer #(2 * RATIO + 1) out (clk, rst, o_valid, o_ready, o_payload);
  reg [2:0] count;
  reg [2*RATIO-1:0] gathered, word;
  wire moves = i_valid && i_ready, ends = i_payload[2] || count == RATIO - 1;
  always @* for (int n = 0; n < RATIO; n++) word[2*n+:2] = n < count ? gathered[2*n+:2] : i_payload[1:0];
  always @(posedge clk) if (rst) count <= 0; else if (moves) {count, gathered} <= {ends ? 3'd0 : count + 3'd1, word};
  in_order #(2 * RATIO + 1) order (clk, rst, live, moves && ends, {i_payload[2], word}, o_valid, o_ready, o_payload);
endmodule

module unpack_proof #(parameter RATIO = 3) (input clk, rst, i_valid, o_ready, cut, input [2*RATIO-1:0] i_payload);
  wire live, i_ready, o_valid;
  wire [1:0] o_payload;
  dut dut (.clk, .rst, .i_valid, .i_ready, .i_payload, .o_valid, .o_ready, .o_payload, .cut);
  after_reset start (.*);
  offer #(2 * RATIO, 1) in (clk, rst, i_valid, i_ready, i_payload);
  offer #(2) out (clk, rst, o_valid, o_ready, o_payload);
  reg [2:0] count;
  wire moves = o_valid && o_ready, ends = cut || count == RATIO - 1;
  always @(posedge clk) if (rst || moves && ends) count <= 0; else if (moves) count <= count + 1;
  always @* if (live) begin
    assert (o_valid == i_valid && o_payload == i_payload[2*count+:2]);
    assert ((i_valid && i_ready) == (moves && ends));
  end
endmodule

// A writer fills two slots a row at a time, and a reader passes over each slot once or more. Tiles are numbered
// and every row holds its tile's number, so the reader must find its own tile's in every row that it may read.
module handover_proof #(parameter ROWS = 3) (input clk, rst, row_written, row_read, leave);
  wire live, may_write, may_read, holding, write_slot, read_slot;
  reg [1:0] write_row, read_row, write_tile, read_tile, starved;
  reg [2:0] rows [0:7];
  wire filled = row_written && write_row == ROWS - 1, rewind = read_row == ROWS - 1;
  wire emptied = row_read && rewind && leave;
  dut dut (.*);
  after_reset start (.*);
  always @(posedge clk) begin
    if (row_written) begin
      rows[{write_slot, write_row}] <= {1'b1, write_tile};
      {write_tile, write_row} <= filled ? {write_tile + 2'd1, 2'd0} : {write_tile, write_row + 2'd1};
    end
    if (row_read) {read_tile, read_row} <= {read_tile + emptied, rewind ? 2'd0 : read_row + 2'd1};
    if (rst) begin
      {write_row, read_row, write_tile, read_tile} <= 0;
      for (int n = 0; n < 8; n++) rows[n] <= 0;
    end
  end
  wire [1:0] whole = write_tile - read_tile;
  always @* if (live) begin
    assume ((may_write || !row_written) && (may_read || !row_read));
    if (may_read) assert (rows[{read_slot, read_row}] == {1'b1, read_tile});
    assert (whole <= 2 && may_write == (whole != 2) && holding == (whole != 0));
    if (whole != 0) assert (may_read);
  end
endmodule
