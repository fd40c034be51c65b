// Fewer launches for each layer of a language model.

include "Passes/Tuning/Base.td"

def RopeInSixteenBits : Tunes<"rope_in_sixteen_bits", TuneGpu, "decoding", ["fast.rope"]> {
  let benefit = 6;
  let summary = "Drop the casts around a rope, whose kernel computes in float32 by itself";
}

def WriteOnePosition : Tunes<"write_one_position", TuneGpu, "decoding", ["slice_update"]> {
  let benefit = 1;
  let summary = "Write one position of a cache with put_along_axis";
  let description = [{
    `slice_update` first launches a kernel that computes the offset.
  }];
}

def BoundOnce : Tunes<"bound_once", Tune, "decoding", ["minimum"]> {
  let benefit = 1;
  let summary = "Do not clamp an index to a bound that the program has clamped it to";
  let description = [{
    The analysis of ranges sees this only where the bound is a number, and not a symbolic size.
  }];
}
