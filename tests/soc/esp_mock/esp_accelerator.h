/* The names that ESP's bare-metal software gives the socket's registers, at the offsets of release 2025.1.0. */
enum { CMD_REG = 0x00, STATUS_REG = 0x04, PT_ADDRESS_REG = 0x0C, PT_NCHUNK_REG = 0x10, PT_SHIFT_REG = 0x14 };
enum { PT_NCHUNK_MAX_REG = 0x18, COHERENCE_REG = 0x20, SRC_OFFSET_REG = 0x28, DST_OFFSET_REG = 0x2C };
enum { CMD_MASK_START = 1, STATUS_MASK_RUN = 1, STATUS_MASK_DONE = 2, ACC_COH_NONE = 0 };
