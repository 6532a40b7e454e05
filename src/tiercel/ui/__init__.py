"""`ti.ui`: windows with a 2D canvas, 3D scenes and widgets, drawn by the GPU. `ti.GUI` lives here too."""

from tiercel.ui.camera import Camera, ProjectionMode
from tiercel.ui.canvas import Canvas
from tiercel.ui.events import (
    ALT,
    BACKSPACE,
    CAPSLOCK,
    CTRL,
    DOWN,
    ESCAPE,
    LEFT,
    LMB,
    MMB,
    MOTION,
    PRESS,
    RELEASE,
    RETURN,
    RIGHT,
    RMB,
    SHIFT,
    SPACE,
    TAB,
    UP,
    Event,
)
from tiercel.ui.gpu import check_ggui_availability
from tiercel.ui.gui import GUI
from tiercel.ui.imgui import Gui
from tiercel.ui.pixels import hex_to_rgb, rgb_to_hex
from tiercel.ui.scene import Scene
from tiercel.ui.window import Window

make_camera = Camera
