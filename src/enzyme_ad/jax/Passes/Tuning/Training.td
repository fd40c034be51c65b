include "Passes/Tuning/Base.td"

def ShareAttentionWithGradient
    : Tunes<"share_attention_with_gradient", TuneGpu, "gradients", ["vjp.attention"]> {
  let benefit = 6;
  let summary = "The forward call keeps what its gradient's kernel needs, and is not made twice";
}

def BoundAttentionMemory : Tunes<"bound_attention_memory", Tune, "gradients",
                                 ["fast.scaled_dot_product_attention"]> {
  let benefit = 35;
  let summary = "Run a long attention that has no kernel one block of queries after the other";
}
