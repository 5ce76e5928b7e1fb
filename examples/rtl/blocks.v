// Three modules of the kind that a team already has.

// A product in two stages, which stand still while `ce` is low.
module product #(parameter BITS = 8) (
  input clk, input ce, input signed [BITS-1:0] a, b, output reg signed [2*BITS-1:0] p
);
  reg signed [2*BITS-1:0] first;
  always @(posedge clk) if (ce) begin
    first <= a * b;
    p <= first;
  end
endmodule

// The number of ones in a word, a cycle later.
module ones (input clk, input [15:0] word, output reg [4:0] count);
  integer place;
  reg [4:0] total;
  always @* begin
    total = 0;
    for (place = 0; place < 16; place = place + 1) total = total + {4'd0, word[place]};
  end
  always @(posedge clk) count <= total;
endmodule

// A square root, rounded down, that finds a bit in each cycle.
module root (
  input clk, input rst,
  input in_valid, output in_ready, input [31:0] square,
  output reg out_valid, input out_ready, output reg [15:0] side
);
  reg [31:0] held;
  reg [15:0] trial;
  wire [31:0] guess = {16'd0, side | trial};
  assign in_ready = trial == 0 && !out_valid;
  always @(posedge clk) begin
    if (trial != 0 && guess * guess <= held) side <= side | trial;
    trial <= trial >> 1;
    out_valid <= trial[0] || out_valid && !out_ready;
    if (in_valid && in_ready) {held, trial, side} <= {square, 16'h8000, 16'd0};
    if (rst) {trial, out_valid} <= 0;
  end
endmodule
