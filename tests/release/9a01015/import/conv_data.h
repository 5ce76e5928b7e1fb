/* A quantised block. Arrays are in logical order, as the driver takes them. */
#ifndef CONV_DATA_H
#define CONV_DATA_H
#include <stdint.h>

#define CONV_DATA_STRIDE 1
#define CONV_DATA_RELU 1
#define CONV_DATA_Y_ZERO 0
#define CONV_DATA_PAD_TOP 1
#define CONV_DATA_PAD_BOTTOM 1
#define CONV_DATA_PAD_LEFT 1
#define CONV_DATA_PAD_RIGHT 1
#define CONV_DATA_SHIFT 24
#define CONV_DATA_X_SIGNED 0
#define CONV_DATA_PAD_VALUE 0
#define CONV_DATA_X_STEP 0.0039023392362169573
#define CONV_DATA_Y_STEP 0.034097490554286194

/* Shape (4, 5, 2) */
static const uint8_t conv_data_x[] = {
    204, 59, 13, 104, 51, 23, 149, 77, 172, 51, 241, 94, 27, 161, 238, 113,
    245, 128, 109, 159, 255, 243, 118, 194, 127, 136, 201, 106, 188, 182, 239, 29,
    187, 238, 248, 4, 221, 251, 245, 38,
};

/* Shape (3, 2, 3, 3) */
static const int8_t conv_data_w[] = {
    7, -7, 35, 6, -29, 20, 71, 52, -38, -69, -34, 2, -127, -12, -68, -40,
    -30, -17, 38, 97, -12, 127, -62, 33, 84, 9, -69, -86, -43, 20, -94, -19,
    -15, 50, 20, 33, -42, -8, 51, 97, -82, 98, 87, 51, 17, -20, 94, 127,
    117, 85, 23, -78, 0, 43,
};

/* Shape (3,) */
static const int32_t conv_data_bias[] = {
    -18034, 9410, 7137,
};

/* Shape (3,) */
static const uint16_t conv_data_scale[] = {
    35152, 20660, 29637,
};
#endif
