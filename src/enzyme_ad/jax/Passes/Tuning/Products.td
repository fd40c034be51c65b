include "Passes/Tuning/Base.td"

def AttendToCacheInPlace : Tunes<"attend_to_cache_in_place", TuneGpu, "copies",
                                 ["fast.scaled_dot_product_attention"]> {
  let benefit = 8;
  let summary = "Decode a batch row by row, or head by head, where the kernel would copy the cache";
  let description = [{
    Metal's kernel for up to 8 queries copies keys and values that lie as [batch, keys, heads,
    features], unless the batch or the heads are one. Small caches are left to be copied.
  }];
}

def WidenWeightsInBlocks : Tunes<"widen_weights_in_blocks", TuneGpu, "copies", ["matmul"]> {
  let benefit = 7;
  let summary = "Cast a large 16-bit matrix to float32 one block at a time, as it is multiplied";
}

def ConvolveByPatches : Tunes<"convolve_by_patches", TuneCpu, "convolutions", ["conv_general"]> {
  let benefit = 90;
  let summary = "Make a grouped, dilated or large convolution a dot with its input's patches";
}
