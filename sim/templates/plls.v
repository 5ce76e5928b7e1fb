// Stand-ins for the PLLs. The bench drives the oscillator's pin at the rate of the PLL's output.
module EHXPLLL #(
  parameter FEEDBK_PATH = "", CLKOP_ENABLE = "", CLKI_DIV = 0, CLKFB_DIV = 0, CLKOP_DIV = 0, CLKOP_CPHASE = 0,
  parameter CLKOS_ENABLE = "", CLKOS_DIV = 0, CLKOS_CPHASE = 0
) (input CLKI, input CLKFB, input RST, input STDBY, output CLKOP, output CLKOS, output LOCK);
  assign {CLKOP, CLKOS, LOCK} = {CLKI, CLKI, !RST && !STDBY};
endmodule

module SB_PLL40_PAD #(
  parameter FEEDBACK_PATH = "", DIVR = 0, DIVF = 0, DIVQ = 0, FILTER_RANGE = 0
) (input PACKAGEPIN, input RESETB, input BYPASS, output PLLOUTGLOBAL, output LOCK);
  assign {PLLOUTGLOBAL, LOCK} = {PACKAGEPIN, RESETB && !BYPASS};
endmodule
