// What the AXI socket promises. The helpers are those of blocks.sv.

// Every burst is aligned, short enough and within one 4 KB page.
module burst_rules #(parameter BYTES = 4, MAX_BURST = 4) (input valid, input [15:0] addr, input [7:0] len);
  always @* if (valid) begin
    assert ((addr & BYTES - 1) == 0 && len < MAX_BURST);
    assert (addr[11:0] + (len + 1 << $clog2(BYTES)) <= 4096);
  end
endmodule

// Any request of 1 to 16,383 bytes, at any address.
module splitter_proof #(parameter BYTES = 4, MAX_BURST = 4) (
  input clk, rst, request_valid, burst_ready, retire, input [29:0] request_payload
);
  wire live, request_ready, burst_valid;
  wire [23:0] burst_payload;
  dut dut (
    .clk, .rst, .request_valid, .request_ready, .request_payload, .burst_valid, .burst_ready, .burst_payload,
    .retire, .notes_ready(1'b1)
  );
  after_reset start (.*);
  offer #(24) out (clk, rst, burst_valid, burst_ready, burst_payload);
  burst_rules #(BYTES, MAX_BURST) rules (live && burst_valid, burst_payload[15:0], burst_payload[23:16]);
  always @* assume (request_payload[29:16] != 0);
endmodule

// The master between any core and any slave that answers only what was asked. Words have 2 bytes.
module master_proof #(parameter WLAST = 0) (
  input clk, rst, suppress,
  input read_request_valid, write_request_valid, read_data_ready, write_data_valid,
  input [19:0] read_request_payload, write_request_payload, input [16:0] write_data_payload,
  input axi_arready, axi_awready, axi_wready, axi_rvalid, axi_rlast, axi_bvalid, axi_rid, axi_bid,
  input [15:0] axi_rdata, input [1:0] axi_rresp, axi_bresp
);
  wire live, idle, read_error, write_error, read_request_ready, write_request_ready, read_data_valid, write_data_ready;
  wire axi_arvalid, axi_awvalid, axi_wvalid, axi_wlast, axi_rready, axi_bready;
  wire axi_arid, axi_awid, axi_arlock, axi_awlock;
  wire [16:0] read_data_payload;
  wire [15:0] axi_araddr, axi_awaddr, axi_wdata;
  wire [7:0] axi_arlen, axi_awlen;
  wire [3:0] axi_arcache, axi_awcache;
  wire [2:0] axi_arsize, axi_awsize, axi_arprot, axi_awprot;
  wire [1:0] axi_arburst, axi_awburst, axi_wstrb;
  wire written;
  dut dut (.*);
  after_reset start (.*);
  offer #(24) ar (clk, rst, axi_arvalid, axi_arready, {axi_araddr, axi_arlen});
  offer #(24) aw (clk, rst, axi_awvalid, axi_awready, {axi_awaddr, axi_awlen});
  offer #(19) w (clk, rst, axi_wvalid, axi_wready, {axi_wdata, axi_wstrb, axi_wlast});
  burst_rules #(2, 4) ar_rules (live && axi_arvalid, axi_araddr, axi_arlen);
  burst_rules #(2, 4) aw_rules (live && axi_awvalid, axi_awaddr, axi_awlen);

  // Bursts that have had their address, or all their data, and no answer yet.
  reg [3:0] reads, writes, filled;
  reg was_reset = 0;
  wire addressed = axi_awvalid && axi_awready, beat = axi_wvalid && axi_wready;
  always @(posedge clk) begin
    reads <= reads + (axi_arvalid && axi_arready) - (axi_rvalid && axi_rready && axi_rlast);
    writes <= writes + addressed - axi_bvalid;
    filled <= filled + (beat && axi_wlast) - axi_bvalid;
    if (rst) {reads, writes, filled} <= 0;
    was_reset <= rst;
  end
  always @* if (live) begin
    assume (read_request_payload[19:16] != 0 && write_request_payload[19:16] != 0);
    assume ((!axi_rvalid || reads != 0) && (!axi_bvalid || writes != 0 && filled != 0));
    assert (reads <= 8 && writes <= 8 && axi_bready);
    assert ({axi_arsize, axi_awsize, axi_arburst, axi_awburst} == {3'd1, 3'd1, 2'd1, 2'd1});
    if (idle) assert (reads == 0 && writes == 0 && !axi_arvalid && !axi_awvalid);
    if (written) assert (writes == 0 && !axi_awvalid);
    if (was_reset) assert (!axi_arvalid && !axi_awvalid && !axi_wvalid);
  end

  // One burst, chosen freely, has as many beats as its address says. Either may come first.
  if (WLAST) begin
    wire [3:0] chosen = $anyconst;
    reg [3:0] addresses, bursts;
    reg [2:0] beats, said, counted;
    reg has_said, has_counted;
    always @(posedge clk) begin
      if (addressed) addresses <= addresses + 1;
      if (addressed && addresses == chosen && !has_said) {has_said, said} <= {1'b1, axi_awlen[2:0]};
      if (beat) {bursts, beats} <= axi_wlast ? {bursts + 4'd1, 3'd0} : {bursts, beats + 3'd1};
      if (beat && axi_wlast && bursts == chosen && !has_counted) {has_counted, counted} <= {1'b1, beats};
      if (rst) {addresses, bursts, beats, has_said, has_counted} <= 0;
    end
    always @* if (live) assert (beats < 4 && (!has_said || !has_counted || said == counted));
  end
endmodule

// A control block with one setting, `size`, that is legal from 3 to 200. With JOBS it is a memory design's.
// With HOLDS it has a second setting, keeps both in RAM, and may keep an access waiting for a few cycles.
module control_proof #(parameter JOBS = 1, HOLDS = 0) (
  input clk, rst, bus_awvalid, bus_wvalid, bus_bready, bus_arvalid, bus_rready,
  input [11:0] bus_awaddr, bus_araddr, input [31:0] bus_wdata, input [3:0] bus_wstrb,
  input done, refused, quiet, read_error, write_error
);
  wire live, bus_awready, bus_wready, bus_bvalid, bus_arready, bus_rvalid, start, failed, irq, changed;
  wire [1:0] bus_bresp, bus_rresp;
  wire [31:0] bus_rdata;
  wire [7:0] settings_size;
  wire [60:0] settings_far;
  dut dut (.*);
  after_reset first (.clk, .rst, .live);
  offer #(12, 1) aw (clk, rst, bus_awvalid, bus_awready, bus_awaddr);
  offer #(36, 1) w (clk, rst, bus_wvalid, bus_wready, {bus_wstrb, bus_wdata});
  offer #(12, 1) ar (clk, rst, bus_arvalid, bus_arready, bus_araddr);
  offer #(2) b (clk, rst, bus_bvalid, bus_bready, bus_bresp);
  offer #(34) r (clk, rst, bus_rvalid, bus_rready, {bus_rresp, bus_rdata});

  // Each access gets one answer, in the cycle after it is taken; and with no answer waiting, it is taken at once.
  reg [1:0] addresses, words, reads;
  reg write_due, read_due;
  reg [3:0] write_wait, read_wait;
  wire answered = bus_bvalid && bus_bready;
  always @(posedge clk) begin
    addresses <= addresses + (bus_awvalid && bus_awready) - answered;
    words <= words + (bus_wvalid && bus_wready) - answered;
    reads <= reads + (bus_arvalid && bus_arready) - (bus_rvalid && bus_rready);
    write_due <= bus_awvalid && bus_wvalid && !bus_awready && !bus_bvalid;
    read_due <= bus_arvalid && !bus_arready && !bus_rvalid;
    write_wait <= write_due && !bus_awready ? write_wait + 1 : 0;
    read_wait <= read_due && !bus_arready ? read_wait + 1 : 0;
    if (rst) {addresses, words, reads, write_due, read_due, write_wait, read_wait} <= 0;
  end
  always @* if (live) begin
    assert (addresses == bus_bvalid && words == bus_bvalid && reads == bus_rvalid);
    if (!HOLDS) assert ((!write_due || bus_awready && bus_wready) && (!read_due || bus_arready));
    assert (write_wait < 9 && read_wait < 5);
  end

  wire legal = settings_size >= 3 && settings_size <= 200;
  if (JOBS) begin
    // A job lasts from `start` until the core has answered and the bus is quiet.
    reg working, draining, reads_size;
    reg [7:0] latched, written, asked;
    always @(posedge clk) begin
      if (quiet) draining <= 0;
      if (done || refused) {working, draining} <= 2'b01;
      if (start) {working, latched} <= {1'b1, settings_size};
      if (rst) {working, draining} <= 0;
      if (bus_awready && bus_awaddr[11:2] == 8 && bus_wstrb[0]) written <= bus_wdata[7:0];
      if (rst) written <= 8;
      if (bus_arready) {reads_size, asked} <= {bus_araddr[11:2] == 8, written};
    end
    always @* if (live) begin
      assume (working || !done && !refused);
      if (bus_rvalid && reads_size) assert (bus_rdata == asked);
      if (start) assert (legal && settings_size == written && !working && !draining);
      if (working || draining) assert (settings_size == latched);
    end
  end else always @* if (live) assert (legal);
endmodule
