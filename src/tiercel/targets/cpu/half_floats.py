"""Conversions of f16 for an x86 without F16C. LLVM calls them by these names, which few C libraries export."""

# Neither makes a denormal f32, which a launch may flush.
CONVERSIONS = """
define weak hidden float @__extendhfsf2(half %x) {
  %short = bitcast half %x to i16
  %bits = zext i16 %short to i32
  %size = and i32 %bits, u0x7FFF
  %moved = shl i32 %size, 13
  %is_special = icmp uge i32 %size, u0x7C00
  %bias = select i1 %is_special, i32 u0x70000000, i32 u0x38000000
  %large = add i32 %moved, %bias
  %units = sitofp i32 %size to float
  %scaled = fmul float %units, 0x3E70000000000000 ; 2^-24
  %small = bitcast float %scaled to i32
  %is_small = icmp ult i32 %size, u0x400
  %unsigned = select i1 %is_small, i32 %small, i32 %large
  %top = and i32 %bits, u0x8000
  %sign = shl i32 %top, 16
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define weak hidden half @__truncsfhf2(float %x) {
  %bits = bitcast float %x to i32
  %size = and i32 %bits, u0x7FFFFFFF
  %kept = lshr i32 %size, 13
  %odd = and i32 %kept, 1
  %rebiased = sub i32 %size, u0x37FFF001 ; With just under half a unit added, so that ties go to even.
  %nudged = add i32 %rebiased, %odd
  %rounded = lshr i32 %nudged, 13
  %overflows = icmp ugt i32 %rounded, u0x7C00
  %large = select i1 %overflows, i32 u0x7C00, i32 %rounded
  %magnitude = bitcast i32 %size to float
  %sum = fadd float %magnitude, 0.5 ; Whose last bit is worth 2^-24.
  %sum_bits = bitcast float %sum to i32
  %small = sub i32 %sum_bits, u0x3F000000
  %is_small = icmp ult i32 %size, u0x38800000
  %number = select i1 %is_small, i32 %small, i32 %large
  %is_nan = icmp ugt i32 %size, u0x7F800000
  %unsigned = select i1 %is_nan, i32 u0x7E00, i32 %number
  %top = lshr i32 %bits, 16
  %sign = and i32 %top, u0x8000
  %signed = or i32 %unsigned, %sign
  %short = trunc i32 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}
"""
