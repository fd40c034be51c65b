include "Passes/Tuning/Base.td"

def ShareAttentionWithGradient
    : Tunes<"share_attention_with_gradient", TuneGpu, "gradients", ["vjp.attention"]> {
  let benefit = 6;
  let summary = "The forward call keeps what its gradient's kernel needs, and is not made twice";
}
