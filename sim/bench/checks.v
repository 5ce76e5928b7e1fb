// Parts that every bus model uses. A line that starts with FAULT is reported to the user as it stands.

// `pause` is high in a random share of cycles, `chance` / 2**32. Both simulators draw the same sequence.
module bench$dice #(parameter SALT = 0) (input clk, input resetn, input [31:0] seed, chance, output pause);
  reg [31:0] state = 1, mixed;
  assign pause = state < chance;
  always @(posedge clk)
    if (!resetn) state <= (seed + 32'd1) * 32'h9E3779B1 + (SALT + 32'd1) * 32'h85EBCA6B | 32'd1;
    else if (chance != 0) begin
      mixed = state ^ state << 13;
      mixed = mixed ^ mixed >> 17;
      state <= mixed ^ mixed << 5;
    end
endmodule

// The handshake rules, for a channel that the design drives.
module bench$rules #(parameter NAME = "", BITS = 1) (
  input clk, input resetn, input valid, input ready, input [BITS-1:0] payload, output reg fault = 0
);
  reg waiting = 0;
  reg [BITS-1:0] offered = 0;
  always @(posedge clk) if (!resetn) waiting <= 0; else if (!fault) begin
    if (valid !== 1'b0 && valid !== 1'b1) begin
      $display("FAULT %0s: valid is X", NAME); fault <= 1;
    end else if (waiting && !valid) begin
      $display("FAULT %0s: valid fell before ready", NAME); fault <= 1;
    end else if (waiting && payload !== offered) begin
      $display("FAULT %0s: the payload changed before ready", NAME); fault <= 1;
    end
`ifndef VERILATOR
    else if (valid && ^payload === 1'bx) begin
      $display("FAULT %0s: a valid beat holds X", NAME); fault <= 1;
    end
`endif
    waiting <= valid && !ready;
    if (valid && !ready) offered <= payload;
  end
endmodule
