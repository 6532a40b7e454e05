"""What programs import from `taichi.examples.patterns`."""

import tiercel as ti


@ti.func
def taichi_logo(pos: ti.template(), scale: float = 1 / 1.11):
    """The yin-yang symbol in the unit square: 0 where it is dark, and 1 elsewhere."""
    p = (pos - 0.5) / scale
    from_eye = ti.Vector([p.x, abs(p.y) - 0.25]).norm()
    is_dark = (p.y > 0) != (from_eye <= 0.08) if from_eye <= 0.25 else p.x < 0
    return 0 if p.norm() <= 0.52 and (is_dark or p.norm() > 0.495) else 1
